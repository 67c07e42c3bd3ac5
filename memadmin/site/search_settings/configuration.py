"""Switches the embedding model, turns the reranker on and off, and says how far each has come."""

from dataclasses import dataclass, replace

from memadmin.backends.inference import catalogue, choices, downloads, model_files, registry
from memadmin.backends.inference.choices import ModelSource
from memadmin.backends.inference.downloads import DownloadProgress
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.private_network import clean_url
from memadmin.core.secrets import encrypt
from memadmin.memories import maintenance
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass(frozen=True)
class ModelStatus:
    source: ModelSource
    download: DownloadProgress | None = None  # While it is not on this machine.
    fault: str = ""


@dataclass(frozen=True)
class SearchStatus:
    embedding: ModelStatus | None
    former: tuple[ModelSource, ...]
    reranker: ModelStatus | None
    embedded: int
    total: int

    @property
    def is_changing(self) -> bool:
        is_downloading = any(status and status.download for status in (self.embedding, self.reranker))
        return is_downloading or bool(self.embedding and (self.former or self.embedded < self.total))


def read_status(access: Access) -> SearchStatus:
    access.require(Permission.MANAGE, ())
    reranks = choices.read_choice().reranks
    sources = choices.list_sources()
    embedding = _describe(sources[0]) if sources else None
    reranker = _describe(ModelSource(catalogue.RERANKER)) if reranks else None
    return SearchStatus(embedding, sources[1:], reranker, *maintenance.count_embedded())


def switch_to_model(access: Access, name: str) -> None:
    """Choose a model that runs on this machine. It is downloaded, and vectors are made again, in the background."""
    _require_choice(access)
    _switch(access, ModelSource(name))


def switch_to_endpoint(access: Access, *, url: str, model: str, key: str) -> None:
    """Choose an OpenAI-compatible endpoint, if it works. A blank key keeps the stored one for the same URL."""
    _require_choice(access)
    url = clean_url(url).removesuffix("/embeddings")
    if not (key.isascii() and key.isprintable()):
        raise Invalid("The API key has a character that no key has. Copy it again.", field="key")
    kept = next((source.encrypted_key for source in choices.read_choice().sources if source.url == url), "")
    source = ModelSource(validation.clean_label(model, "model"), url, encrypt(key) if key else kept)
    registry.open_endpoint(source).embed(["A trial"])
    _switch(access, source)


def set_reranking(access: Access, *, reranks: bool) -> None:
    access.require(Permission.MANAGE, ())
    with locked(maintenance.SEARCH_SETTINGS_LOCK):
        choice = choices.read_choice()
        if choice.reranks != reranks:
            choices.save_choice(replace(choice, reranks=reranks))
            chains.append_event(chains.INSTALLATION, access.actor, Action.SEARCH_CONFIGURED, reranks=reranks)


def _require_choice(access: Access) -> None:
    access.require(Permission.MANAGE, ())
    if choices.is_pinned():
        raise Conflict("MEMADMIN_EMBEDDING_MODEL sets the model. Unset it to choose one here.", code="pinned")


def _switch(access: Access, source: ModelSource) -> None:
    with locked(maintenance.SEARCH_SETTINGS_LOCK):
        choice = choices.read_choice()
        if choice.sources[0] == source:
            return
        others = (other for other in choice.sources if (other.name, other.url) != (source.name, source.url))
        former = [other for other in others if maintenance.is_in_use(other)]
        choices.save_choice(replace(choice, sources=(source, *former)))
        where = "endpoint" if source.url else "local"
        chains.append_event(chains.INSTALLATION, access.actor, Action.SEARCH_CONFIGURED, embeddings=where)


def _describe(source: ModelSource) -> ModelStatus:
    if source.url:
        return ModelStatus(source, fault=registry.get_fault(source))
    if model_files.find_files(source.name):
        is_broken = not registry.is_available(source)
        return ModelStatus(source, fault="Its files do not work. The server's log names them." if is_broken else "")
    if model_files.is_folder(source.name):
        return ModelStatus(source, fault="That folder has no model.")
    progress = downloads.read_progress(source.name)
    return ModelStatus(source, progress, progress.fault)
