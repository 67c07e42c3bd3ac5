"""Turns text into vectors with a small ONNX model. Without the model, search runs on words alone."""

import hashlib
import logging
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from django.conf import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

logger = logging.getLogger(__name__)

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256
_NAME_LENGTH = 200

_loaded: dict[str, "Embedder | None"] = {}  # None for a model whose files are here but do not work.
_loading_lock = threading.Lock()
_executor = ThreadPoolExecutor(os.cpu_count(), "embedder")


class Embedder:
    def __init__(self, name: str, weights: Path, tokenizer: Path) -> None:
        # Imported late: they take half a second, which most commands have no use for.
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Requests already run side by side.
        source = Tokenizer.from_file(tokenizer)
        source.padding = None
        source.truncation = Truncation(_MAX_TOKENS)
        self.name = _name_model(name, weights)
        self._tokenizer = source.compile()
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        trial = self.embed("a trial")
        if trial.ndim != 1:
            raise ValueError("The model does not give a vector for each token.")
        self.dimensions = len(trial)

    def embed(self, text: str) -> np.ndarray:
        """Return a unit vector. Texts go singly, since in a quantized model a batch's texts affect each other."""
        ids = np.array([self._tokenizer.encode(text[: _MAX_TOKENS * 16]).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    def embed_in_background(self, text: str) -> Future[np.ndarray]:
        return _executor.submit(self.embed, text)

    def pack(self, text: str) -> bytes:
        """Return a vector with one byte for each dimension, which costs no quality."""
        vector = self.embed(text)
        return np.round(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes()


def unpack_vectors(packed: Sequence[bytes | None], size: int) -> np.ndarray:
    """Return stored vectors as unit vectors, with zeros for a missing one."""
    blank = bytes(size)
    floats = np.frombuffer(b"".join(vector or blank for vector in packed), np.int8).reshape(-1, size).astype(np.float32)
    floats /= np.maximum(np.sqrt(np.einsum("ij,ij->i", floats, floats)), 1)[:, None]
    return floats


def get_embedder() -> Embedder | None:
    """Return the configured model, if it is on this machine. This never touches the network."""
    name = settings.EMBEDDING_MODEL
    with _loading_lock:
        files = None if name in _loaded else _find_files(name)
        if files:
            try:
                _loaded[name] = Embedder(name, *files)
            except Exception as error:  # onnxruntime and tokenizers raise many kinds, with no common base.
                _loaded[name] = None
                message = "The embedding model %s does not work (%s), so search runs on words alone."
                logger.error(f"{message} Replace %s and restart.", name, type(error).__name__, files[0])
    return _loaded.get(name)


def get_model_name() -> str:
    """Return the name that the model's vectors are stored with, or "" if there is no model. This does not load it."""
    name = settings.EMBEDDING_MODEL
    if name in _loaded:
        return getattr(_loaded[name], "name", "")
    files = _find_files(name)
    return _name_model(name, files[0]) if files else ""


def has_model() -> bool:
    """Return whether the model is here and, as far as is known without loading it, works."""
    name = settings.EMBEDDING_MODEL
    return _loaded[name] is not None if name in _loaded else _find_files(name) is not None


def download_model() -> bool:
    """Fetch the model into the user's cache unless it is here already, and return whether it is here now."""
    name = settings.EMBEDDING_MODEL
    if name and not _find_files(name) and not Path(name).expanduser().is_absolute():
        from huggingface_hub import errors, hf_hub_download

        try:
            hf_hub_download(name, _TOKENIZER)
            for weights in _WEIGHTS:
                with suppress(errors.RemoteEntryNotFoundError):
                    hf_hub_download(name, weights)
                    break
        except Exception as error:  # The hub's client raises many kinds, and each means the same here.
            logger.warning("Could not download the embedding model %s (%s).", name, type(error).__name__)
    return has_model()


def _name_model(name: str, weights: Path) -> str:
    """Return the name with a hash of the weights, which tells apart two models that had the same name."""
    return f"{name[-_NAME_LENGTH:]}@{_hash_file(weights, weights.stat().st_mtime_ns)}"


@cache
def _hash_file(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _find_files(name: str) -> tuple[Path, Path] | None:
    if not name:
        return None
    tokenizer, *weights = (_find_file(name, file) for file in (_TOKENIZER, *_WEIGHTS))
    best = next(filter(None, weights), None)
    return (best, tokenizer) if best and tokenizer else None


def _find_file(name: str, file: str) -> Path | None:
    folder = Path(name).expanduser()
    if folder.is_absolute():
        return folder / file if (folder / file).is_file() else None
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file)
    except errors.HFValidationError:
        return None
    return Path(cached) if isinstance(cached, str) else None
