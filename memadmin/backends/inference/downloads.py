"""Downloads a model and converts it. Its progress is kept in a file, so that every process on the machine sees it."""

import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from memadmin.backends.inference import model_files
from memadmin.backends.inference.model_files import CONFIG, SAFETENSORS

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DownloadProgress:
    done: int = 0  # Bytes of the weights.
    total: int = 0
    fault: str = ""  # Why the last try failed.

    @property
    def percent(self) -> int:
        return 100 * self.done // (self.total or 1)


ProgressListener = Callable[[DownloadProgress], None]


def download_model(name: str, listener: ProgressListener = lambda progress: None) -> bool:
    """Make a model ready to run unless it is so already, and return whether it is now."""
    if model_files.find_files(name):
        return True

    def report(progress: DownloadProgress) -> None:
        _save_progress(name, progress)
        listener(progress)

    try:
        if not model_files.is_folder(name):
            _download_files(name, report)
    except Exception as error:  # The hub's client raises many kinds, and each means the same here.
        logger.warning("Could not download the model %s (%s).", name, type(error).__name__)
        report(DownloadProgress(fault=f"It could not be downloaded from Hugging Face ({type(error).__name__})."))
        return False
    try:
        _convert(name)
    except (OSError, subprocess.CalledProcessError):
        logger.warning("Could not convert the model %s.", name)
        report(DownloadProgress(fault="It could not be converted. That needs a BERT model, and room in the cache."))
    return model_files.find_files(name) is not None


def read_progress(name: str) -> DownloadProgress:
    try:
        return DownloadProgress(**json.loads(model_files.get_cache_path("progress", name).read_bytes()))
    except (OSError, ValueError):
        return DownloadProgress()


def _save_progress(name: str, progress: DownloadProgress) -> None:
    path = model_files.get_cache_path("progress", name)
    with suppress(OSError):  # The download then fails too, and says so.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(progress)))


def _download_files(name: str, report: ProgressListener) -> None:
    from huggingface_hub import errors, hf_hub_download
    from tqdm import tqdm

    class ProgressBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(total=kwargs.get("total"), initial=kwargs.get("initial", 0), disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report(DownloadProgress(int(self.n), int(self.total or self.n)))

    def download_first(*choices: str, **options: Any) -> str:
        for choice in choices[:-1]:
            with suppress(errors.EntryNotFoundError):
                return hf_hub_download(name, choice, **options)
        return hf_hub_download(name, choices[-1], **options)

    report(DownloadProgress())
    download_first(model_files.list_tokenizer_names(name)[0])
    if download_first(*model_files.list_weight_names(name), tqdm_class=ProgressBar).endswith(SAFETENSORS):
        download_first(CONFIG)


def _convert(name: str) -> None:
    weights = model_files.find_file(name, *model_files.list_weight_names(name))
    if not weights or weights.name != SAFETENSORS or model_files.find_files(name):
        return
    folder = model_files.get_converted_folder(weights)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        module = "memadmin.backends.inference.onnx_export"
        command = [sys.executable, "-P", "-m", module, str(weights.with_name(CONFIG)), str(weights), str(draft)]
        subprocess.run(command, check=True, capture_output=True)
        with suppress(OSError):  # Another process has just done the same.
            draft.rename(folder)
