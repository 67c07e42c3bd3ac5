"""Finds a model's files on this machine: in the user's cache or, if its name is an absolute path, in that folder."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from memadmin.backends.inference.catalogue import CONVERTED

CONFIG = "config.json"
SAFETENSORS = "model.safetensors"
_ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
# XLM-RoBERTa's vocabulary takes 40 MB in SentencePiece, and 300 MB as `tokenizer.json`.
_SENTENCEPIECE = "sentencepiece.bpe.model"
_NAME_LENGTH = 200


@dataclass(frozen=True)
class ModelFiles:
    name: str
    graph: Path
    tokenizer: Path

    @property
    def label(self) -> str:
        """The name with a hash of the weights, which tells apart two models that had the same name."""
        return f"{self.name[-_NAME_LENGTH:]}@{_hash_file(self.graph, self.graph.stat().st_mtime_ns)}"


def is_folder(name: str) -> bool:
    return Path(name).expanduser().is_absolute()


def list_tokenizer_names(name: str) -> tuple[str, ...]:
    """Return the files of which a model needs one, the preferred first."""
    return (_SENTENCEPIECE, "tokenizer.json") if name in CONVERTED or is_folder(name) else ("tokenizer.json",)


def list_weight_names(name: str) -> tuple[str, ...]:
    """Return the files of which a model needs one, the preferred first."""
    return (SAFETENSORS,) if name in CONVERTED else (*_ONNX_FILES, SAFETENSORS)


def find_files(name: str) -> ModelFiles | None:
    """Return the model's files, if it is ready to run. This never touches the network."""
    tokenizer = find_file(name, *list_tokenizer_names(name))
    graph = find_file(name, *list_weight_names(name))
    if graph and graph.name == SAFETENSORS:
        graph = get_converted_folder(graph) / "model.onnx"
    return ModelFiles(name, graph, tokenizer) if tokenizer and graph and graph.is_file() else None


def find_file(name: str, *choices: str) -> Path | None:
    """Return the first of these files that is here."""
    if is_folder(name):
        paths = (Path(name).expanduser() / choice for choice in choices)
        return next((path for path in paths if path.is_file()), None)
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        cached = (try_to_load_from_cache(name, choice) for choice in choices)
        return next((Path(path) for path in cached if isinstance(path, str)), None)
    except errors.HFValidationError:
        return None


def get_converted_folder(weights: Path) -> Path:
    return get_cache_path("converted", f"{weights.resolve()} {weights.stat().st_size} {int(weights.stat().st_mtime)}")


def get_cache_path(kind: str, key: str) -> Path:
    """Return a place for a file of ours beside the downloaded ones, so that a copy of that cache has both."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, "memadmin", f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:16]}")


@cache
def _hash_file(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
