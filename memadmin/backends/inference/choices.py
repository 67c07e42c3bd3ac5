"""Reads which models the installation uses."""

import time
from dataclasses import dataclass, field

from django.conf import settings

from memadmin.backends.inference import catalogue
from memadmin.backends.local.models import SearchSettings

FRESH_SECONDS = 5  # Each process notices an operator's change within this time.


@dataclass(frozen=True)
class ModelSource:
    name: str  # At Hugging Face, of a folder, or at the endpoint.
    url: str = ""
    encrypted_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class ModelChoice:
    # The chosen model. During a switch, those that older vectors were made with follow it.
    sources: tuple[ModelSource, ...]
    reranks: bool


_latest: list[tuple[float, ModelChoice]] = []  # The choice, after the time when it was read.


def read_choice() -> ModelChoice:
    stored = SearchSettings.objects.first() or SearchSettings()
    default = ModelSource(catalogue.ENGLISH if settings.DEMO else catalogue.MULTILINGUAL)
    choice = ModelChoice(tuple(ModelSource(**source) for source in stored.sources) or (default,), stored.reranks)
    _latest[:] = [(time.monotonic(), choice)]
    return choice


def get_choice() -> ModelChoice:
    """Return the choice as it was a few seconds ago at most, which spares most searches a query."""
    fresh = (choice for read_at, choice in _latest if time.monotonic() - read_at < FRESH_SECONDS)
    return next(fresh, None) or read_choice()


def forget_choice() -> None:
    _latest.clear()


def save_choice(choice: ModelChoice) -> None:
    fields = {"sources": [vars(source) for source in choice.sources], "reranks": choice.reranks}
    SearchSettings.objects.update_or_create(pk=1, defaults=fields)
    forget_choice()


def is_pinned() -> bool:
    """Return whether `MEMADMIN_EMBEDDING_MODEL` decides, and not the dashboard."""
    return settings.EMBEDDING_MODEL is not None


def list_sources() -> tuple[ModelSource, ...]:
    if settings.EMBEDDING_MODEL is None:
        return get_choice().sources
    return (ModelSource(settings.EMBEDDING_MODEL),) if settings.EMBEDDING_MODEL else ()


def list_local_models() -> list[str]:
    """Return the names of the models that this machine should have."""
    embedding = [source.name for source in list_sources() if not source.url]
    return [*embedding, catalogue.RERANKER] if get_choice().reranks else embedding
