"""Lists where personal data is kept, from each app's `personal_data` module. Erasure and export follow this list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from operator import methodcaller
from types import ModuleType
from typing import Any

from django.apps import apps
from django.db.models import Model, Q, QuerySet
from django.utils.module_loading import module_has_submodule

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.people.models import Person

TableOrStorage = type[Model] | str  # A table, or the name of a file storage.
Rewrite = Callable[[Any], Any]  # Takes some terms out of a text, or out of any JSON value.
RowExporter = Callable[[Any], dict[str, Any]]


@dataclass(frozen=True, repr=False)
class DataSubject:
    """Whose data is meant: some people with their aliases or, when a tenant is deleted, everyone in some scopes."""

    people: Sequence[Person] = ()
    scopes: Sequence[Scope] = ()

    @property
    def digests(self) -> list[str]:
        return [person.digest for person in self.people]

    def rows(self, model: type[Model], column: str = "person") -> QuerySet[Any]:
        """Return the subject's rows of a table that has `project_id`, `app_id`, and a person's digest in `column`."""
        return model._default_manager.filter(Q((f"{column}__in", self.digests)) | in_scopes(self.scopes))


@dataclass(frozen=True)
class LooseText:
    """Text that can be stored without a memory, so that a redaction has to look for it by its person."""

    columns: tuple[str, ...]  # Each contains free text, or a memory's fields.
    unattached: Q = field(default_factory=Q)  # The rows that are no part of any memory's past.


@dataclass(frozen=True)
class DataSource:
    """One kind of personal data that memadmin keeps beside the memories themselves."""

    label: str
    stores: tuple[TableOrStorage, ...]
    find: Callable[[DataSubject], QuerySet[Any]]  # After `remove`, it must find nothing.
    export: RowExporter | None  # Returns a row as its person may see it. None if the rows are not for them.
    erase: Callable[[QuerySet[Any]], object] = methodcaller("delete")
    # These two treat data that is attached to a memory, whoever it is about. They get handles, inside a transaction.
    purge: Callable[[Sequence[str]], object] | None = None
    redact: Callable[[str, Rewrite], None] | None = None
    outlives_memories: bool = False  # Then its person stays listed after their last memory, so erasure can find them.
    awaits: Callable[[Person], bool] | None = None  # Whether work on this person is open, which keeps them listed too.
    reads_files: bool = False  # Then `find` is slow, and an erasure calls it outside its transactions.
    loose: LooseText | None = None
    is_snapshot: bool = False  # It copies all that was stored on its people, so it goes when any of that is redacted.
    unlink: Callable[[Sequence[str]], None] | None = None  # After an unlink, it gets every digest the person had.
    # For rows that several people share, these replace `export` and `erase`. They are told whose part is meant.
    export_part: Callable[[DataSubject], RowExporter] | None = None
    erase_part: Callable[[DataSubject, QuerySet[Any]], None] | None = None

    def get_exporter(self, subject: DataSubject) -> RowExporter | None:
        """Return what turns a row into what these people may see of it, or None if the rows are not for them."""
        return self.export_part(subject) if self.export_part else self.export

    def remove(self, subject: DataSubject) -> None:
        """Erase these people's data. Call it inside a transaction."""
        self.erase_rows(subject, self.find(subject))

    def erase_rows(self, subject: DataSubject, rows: QuerySet[Any]) -> None:
        """Erase these people's data from some of the rows that `find` gave. Call it inside a transaction."""
        if self.erase_part:
            self.erase_part(subject, rows)
        else:
            self.erase(rows)


@cache
def list_data_sources() -> list[DataSource]:
    """Return every data source, those of higher packages first, so that a person's own row is erased last."""
    return [source for module in _import_modules() for source in module.DATA_SOURCES]


def must_stay_listed(person: Person) -> bool:
    """Return whether a person must stay listed although their last memory is gone."""
    kept = (source.find(DataSubject([person])).exists() for source in list_data_sources() if source.outlives_memories)
    return any(kept) or any(source.awaits(person) for source in list_data_sources() if source.awaits)


def drop_snapshots(subject: DataSubject) -> None:
    for source in list_data_sources():
        if source.is_snapshot:
            source.remove(subject)


def list_exempt_stores() -> dict[TableOrStorage, str]:
    """Return the tables and file storages that are in no data source, each with the reason why erasure skips it."""
    exemptions = (exemption for module in _import_modules() for exemption in module.EXEMPT_STORES.items())
    return {store: reason for reason, stores in exemptions for store in stores}


def _import_modules() -> Iterator[ModuleType]:
    for app in apps.get_app_configs():
        if app.name.startswith("memadmin.") and module_has_submodule(app.module, "personal_data"):
            yield import_module(f"{app.name}.personal_data")
