"""Fetches the embedding model in the background, so that a dead network never keeps the server from starting."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from memadmin.backends.embedder import download_model, has_model

PATIENCE_SECONDS = 15
RETRY_SECONDS = 10 * 60


def fetch_model(say: Callable[[str], None]) -> None:
    """Return once the model is here, the first try has failed, or the wait is over. Later tries go on in a thread."""
    name = settings.EMBEDDING_MODEL
    if not name or has_model():
        return
    if Path(name).expanduser().is_absolute():
        say(f"There is no embedding model in {name}, so search goes by words alone. See MEMADMIN_EMBEDDING_MODEL.")
        return
    tried = threading.Event()

    def keep_trying() -> None:
        while not download_model():
            tried.set()
            time.sleep(RETRY_SECONDS)
        say("The embedding model is here, so search goes by meaning too.")
        tried.set()

    say(f"Downloading the embedding model {name}. This happens once.")
    threading.Thread(target=keep_trying, daemon=True).start()
    tried.wait(PATIENCE_SECONDS)
    if not has_model():
        say("Starting without the embedding model. Search goes by words alone until it arrives.")
