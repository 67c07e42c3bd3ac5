"""Loads the chosen models, once in each process. With no embedding model, search runs on words alone."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from memadmin.backends.inference import catalogue, choices, model_files
from memadmin.backends.inference.choices import ModelSource
from memadmin.backends.inference.embedders import Embedder, EndpointEmbedder, LocalEmbedder, label_endpoint
from memadmin.backends.inference.transformer import Transformer
from memadmin.core.errors import Unavailable
from memadmin.core.secrets import decrypt

logger = logging.getLogger(__name__)

REST_SECONDS = 30  # An endpoint that has failed is left alone for this long, so that calls do not wait for it.

_embedders: dict[ModelSource, Embedder | None] = {}  # None for a model whose files are here but do not work.
_rerankers: dict[str, Transformer | None] = {}
_failures: dict[str, tuple[float, str]] = {}  # By label: when an endpoint last failed, and why.
_loading_lock = threading.Lock()


def iter_embedders() -> Iterator[Embedder]:
    """Yield the models that work: the chosen one and, during a switch, those before it. This downloads nothing."""
    sources = choices.list_sources()
    for dropped in _embedders.keys() - set(sources):
        _embedders.pop(dropped, None)
    for source in filter(is_available, sources):
        # While one thread loads a new model, the others go on with the old one.
        if source not in _embedders and _loading_lock.acquire(blocking=not any(_embedders.copy().values())):
            try:
                _load_embedder(source)
            finally:
                _loading_lock.release()
        embedder = _embedders.get(source)
        if embedder:
            yield embedder


def get_embedder() -> Embedder | None:
    """Return the model that new vectors are made with."""
    return next(iter_embedders(), None)


def has_model() -> bool:
    """Return whether a model is here and, as far as is known without loading it, works."""
    return any(map(is_available, choices.list_sources()))


def is_available(source: ModelSource) -> bool:
    if source.url:
        return not get_fault(source)
    if source in _embedders:
        return _embedders.get(source) is not None
    return model_files.find_files(source.name) is not None


def get_label(source: ModelSource) -> str:
    """Return the name that the model's vectors are stored with, or "" if it is not here. This does not load it."""
    if source.url:
        return label_endpoint(source.url, source.name)
    if source in _embedders:
        return getattr(_embedders.get(source), "label", "")
    files = model_files.find_files(source.name)
    return files.label if files else ""


def get_fault(source: ModelSource) -> str:
    """Return why an endpoint has just failed, or "" if it has not."""
    failed_at, fault = _failures.get(label_endpoint(source.url, source.name), (0, ""))
    return fault if time.monotonic() - failed_at < REST_SECONDS else ""


@contextmanager
def surviving_outage(label: str) -> Iterator[None]:
    """End the block if the endpoint fails. A write is then stored without a vector, and a search goes by words."""
    try:
        yield
    except Unavailable as failure:
        if failure.code != "backend_busy":
            _failures[label] = time.monotonic(), str(failure)
        logger.warning("Going on without vectors. %s", failure)


def open_endpoint(source: ModelSource) -> EndpointEmbedder:
    return EndpointEmbedder(source.url, source.name, source.encrypted_key and decrypt(source.encrypted_key))


def get_reranker() -> Transformer | None:
    """Return the cross-encoder, if an operator has turned it on and it is here."""
    name = catalogue.RERANKER
    if not choices.get_choice().reranks:
        _rerankers.clear()
    elif name not in _rerankers:
        with _loading_lock:
            files = None if name in _rerankers else model_files.find_files(name)
            if files:
                with _reporting_damage(files):
                    _rerankers[name] = Transformer(files)
                _rerankers.setdefault(name, None)
    return _rerankers.get(name)


def unload_models() -> None:
    for loaded in (_embedders, _rerankers, _failures):
        loaded.clear()
    choices.forget_choice()


def _load_embedder(source: ModelSource) -> None:
    if source in _embedders:
        return
    if source.url:
        with surviving_outage(get_label(source)):
            _embedders[source] = open_endpoint(source)
        return
    files = model_files.find_files(source.name)
    if files:
        with _reporting_damage(files):
            _embedders[source] = LocalEmbedder(files)
        _embedders.setdefault(source, None)


@contextmanager
def _reporting_damage(files: model_files.ModelFiles) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime and tokenizers raise many kinds, with no common base.
        message = "The model %s does not work (%s), so search goes without it. Replace %s and restart."
        logger.error(message, files.name, type(error).__name__, files.graph)
