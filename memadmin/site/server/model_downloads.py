"""Fetches the chosen models in the background, so that neither a large one nor a dead network delays the server."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django import db

from memadmin.backends.inference import catalogue, choices, model_files
from memadmin.backends.inference.downloads import DownloadProgress, download_model

PATIENCE_SECONDS = 15  # For the small model, which the demo needs before it makes up its data.
RETRY_SECONDS = 10 * 60
_PERCENT_STEP = 20


class ModelDownloader:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._failed_at: dict[str, float] = {}
        self._said_percent = 0

    def start(self) -> None:
        """Follow the operator's choice from now on, in a thread."""
        tried = threading.Event()
        waits = catalogue.ENGLISH in choices.list_local_models()
        threading.Thread(target=self._run, args=[tried], daemon=True).start()
        if waits and not tried.wait(PATIENCE_SECONDS):
            self._say("Starting without the embedding model. Search goes by words alone until it arrives.")

    def download_missing(self) -> None:
        """Try each model that is not here, unless it has just failed. One that is chosen anew is tried at once."""
        missing = [name for name in choices.list_local_models() if not model_files.find_files(name)]
        self._failed_at = {name: at for name, at in self._failed_at.items() if name in missing}
        for name in missing:
            if name not in self._failed_at or time.monotonic() - self._failed_at[name] >= RETRY_SECONDS:
                self._download(name)

    def _run(self, tried: threading.Event) -> None:
        while True:
            try:
                self.download_missing()
            except db.Error:  # The other processes report it.
                with suppress(db.Error):
                    db.connection.close()
            tried.set()
            time.sleep(choices.FRESH_SECONDS)

    def _download(self, name: str) -> None:
        is_first_try = name not in self._failed_at
        if is_first_try and not model_files.is_folder(name):
            self._say(f"Downloading the model {name}. This happens once, and search works meanwhile.")
        self._said_percent = 0
        if download_model(name, self._report):
            self._say(f"The model {name} is ready.")
            return
        self._failed_at[name] = time.monotonic()
        if is_first_try and model_files.is_folder(name):
            self._say(f"There is no model in {name}, so search goes by words alone. See MEMADMIN_EMBEDDING_MODEL.")
        elif is_first_try:
            self._say(f"Going on without the model {name}. It is tried again every {RETRY_SECONDS // 60} minutes.")

    def _report(self, progress: DownloadProgress) -> None:
        if progress.percent >= self._said_percent + _PERCENT_STEP:
            self._said_percent = progress.percent
            self._say(f"Downloaded {progress.percent}% of {progress.total / 1e6:,.0f} MB.")
