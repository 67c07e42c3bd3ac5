"""Lists where personal data is kept, from each app's `personal_data` module. Erasure and export follow this list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from django.apps import apps
from django.db.models import Model, Q, QuerySet
from django.utils.module_loading import module_has_submodule

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.people.models import Person

Store = type[Model] | str  # A table, or the name of a file storage.
Rewrite = Callable[[Any], Any]  # Takes some terms out of a text, or out of any JSON value.
Export = Callable[[Any], dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Subject:
    """Whose data is meant: some people with their aliases or, when a tenant goes, all that is in some scopes."""

    people: Sequence[Person] = ()
    scopes: Sequence[Scope] = ()

    @property
    def digests(self) -> list[str]:
        return [person.digest for person in self.people]

    def rows(self, model: type[Model], column: str = "person") -> QuerySet[Any]:
        """For a table with `project_id`, `app_id`, and a person's digest in `column`."""
        return model._default_manager.filter(Q((f"{column}__in", self.digests)) | in_scopes(self.scopes))


def _delete_rows(rows: QuerySet[Any]) -> None:
    rows.delete()


@dataclass(frozen=True)
class Loose:
    """Text that can be kept with no memory to hang on, so a redaction has to look for it by its person."""

    columns: tuple[str, ...]  # Each holds free text, or a memory's fields.
    unattached: Q = field(default_factory=Q)  # The rows that are no part of any memory's past.


@dataclass(frozen=True)
class Holding:
    """One kind of personal data that memadmin keeps beside the memories themselves."""

    label: str
    stores: tuple[Store, ...]
    find: Callable[[Subject], QuerySet[Any]]  # After `remove`, it must find nothing.
    export: Export | None  # A row, as its person may see it. None if it is not for them.
    erase: Callable[[QuerySet[Any]], None] = _delete_rows
    # For what hangs on a memory, whoever that is about. Each is given handles, inside a transaction.
    purge: Callable[[Sequence[str]], object] | None = None
    redact: Callable[[str, Rewrite], None] | None = None
    outlives_memories: bool = False  # Then its person stays listed after their last memory, so erasure can find them.
    awaits: Callable[[Person], bool] | None = None  # Whether work on this person is open, which keeps them listed too.
    loose: Loose | None = None
    is_snapshot: bool = False  # It copies all that was held on its people, so it goes when any of that is redacted.
    unlink: Callable[[Sequence[str]], None] | None = None  # Is told all the digests of a person who was just split.
    # For rows that several people share. They stand in for `export` and `erase`, and are told whose part is meant.
    export_part: Callable[[Subject], Export] | None = None
    erase_part: Callable[[Subject], None] | None = None

    def exporter(self, who: Subject) -> Export | None:
        """Return what turns a row into what these people may see of it, or None if the rows are not for them."""
        return self.export_part(who) if self.export_part else self.export

    def remove(self, who: Subject) -> None:
        """Erase what is these people's. Call it inside a transaction."""
        if self.erase_part:
            self.erase_part(who)
        else:
            self.erase(self.find(who))


@cache
def everything() -> list[Holding]:
    """Higher packages first, so that a person's own row goes last."""
    return [holding for module in _import_modules() for holding in module.HOLDINGS]


def outlive(person: Person) -> bool:
    """Say whether a person must stay listed although their last memory is gone."""
    kept = (holding.find(Subject([person])).exists() for holding in everything() if holding.outlives_memories)
    return any(kept) or any(holding.awaits(person) for holding in everything() if holding.awaits)


def drop_snapshots(who: Subject) -> None:
    for holding in everything():
        if holding.is_snapshot:
            holding.remove(who)


def otherwise() -> dict[Store, str]:
    """The stores that are no holding, each with the reason why erasure may pass it by."""
    return {store: why for module in _import_modules() for why, stores in module.OTHERWISE.items() for store in stores}


def _import_modules() -> Iterator[ModuleType]:
    for app in apps.get_app_configs():
        if app.name.startswith("memadmin.") and module_has_submodule(app.module, "personal_data"):
            yield import_module(f"{app.name}.personal_data")
