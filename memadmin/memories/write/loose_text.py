"""Takes terms out of the text that hangs on no memory: traces, held writes, and messages that left no fact."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet

from memadmin.backends.contract import Scope
from memadmin.core.access import SYSTEM
from memadmin.core.db.chunks import chunks
from memadmin.memories import audit_events
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Search, Terms
from memadmin.memories.traces import erasure, participants, redaction
from memadmin.memories.traces.models import Trace
from memadmin.people import data_registry, legal_holds
from memadmin.people.data_registry import Holding, Rewrite, Subject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

WRITTEN = ("memory", "source", "metadata", "content", "tags", "categories", "kind")
# A `Redaction` that is about no single memory has one of these before a digest or a key, in place of a handle.
PERSON, TENANT = "person.", "tenant."

_NOBODY = Subject()


@dataclass
class Found:
    """What has a term. Each row comes with whether a legal hold keeps it."""

    traces: dict[int, bool] = field(default_factory=dict)
    others: dict[str, dict[int, bool]] = field(default_factory=dict)  # By the label of their holding.
    people: set[str] = field(default_factory=set)  # The digests of those whose rows no hold keeps.

    @property
    def count(self) -> int:
        return len(self.traces) + self.beside_traces

    @property
    def beside_traces(self) -> int:
        return sum(map(len, self.others.values()))

    @property
    def held(self) -> int:
        return sum(sum(rows.values()) for rows in [self.traces, *self.others.values()])


def rewrite_row(row: Mapping[str, Any], rewrite: Rewrite) -> dict[str, Any]:
    """Rewrite the fields that hold free text, and leave ids and times as they are."""
    return {name: rewrite(value) if name in WRITTEN else value for name, value in row.items()}


def written(row: Mapping[str, Any]) -> list[Any]:
    return [row[name] for name in WRITTEN if name in row]


def with_term(rows: QuerySet[Any], key: str, columns: Sequence[str], wanted: Search) -> list[Any]:
    """Return `key` of each row with a term in one of these columns, which hold free text or a memory's fields."""
    return [
        found
        for found, *texts in rows.values_list(key, *columns).iterator()
        if wanted.occur_in([written(text) if isinstance(text, dict) else text for text in texts])
    ]


class Sweep:
    """One search for terms. It reads outside any transaction, so that `rewrite` need only read what came since."""

    def __init__(self, extent: redaction.Extent, who: Subject, wanted: Search, *, apart: Subject = _NOBODY) -> None:
        """In a whole tenant it passes by what is part of a memory's past, since staff choose for each memory."""
        self._wanted, self._apart = wanted, participants.digests_of(apart)
        self._traces = extent.rows()
        self._loose: list[tuple[Holding, tuple[str, ...], QuerySet[Any]]] = []
        for holding in data_registry.everything():
            if holding.loose:
                rows = holding.find(who).exclude(person__in=apart.digests)
                rows = rows.filter(holding.loose.unattached) if who.scopes else rows
                self._loose.append((holding, holding.loose.columns, rows))
        self._keys: dict[str, set[int]] = {}
        self._read_up_to: dict[str, int] = {}
        self._read()

    def found(self) -> Found:
        return self._visit(None)

    def rewrite(self, rewrite: Rewrite) -> Found:
        """Rewrite what no legal hold keeps. Call it inside a transaction."""
        self._read()
        return self._visit(rewrite)

    def _read(self) -> None:
        self._keys.setdefault("", set()).update(redaction.holding(self._unread("", self._traces), self._wanted))
        for holding, columns, rows in self._loose:
            keys = with_term(self._unread(holding.label, rows), "pk", columns, self._wanted)
            self._keys.setdefault(holding.label, set()).update(keys)

    def _unread(self, name: str, rows: QuerySet[Any]) -> QuerySet[Any]:
        after = self._read_up_to.get(name)
        self._read_up_to[name] = rows.model._default_manager.aggregate(last=Max("pk"))["last"] or 0
        return rows if after is None else rows.filter(pk__gt=after)

    def _visit(self, rewrite: Rewrite | None) -> Found:
        found = Found()
        for trace, is_held in self._fresh_traces():
            found.traces[trace.pk] = is_held
            if not is_held:
                found.people.update(trace.askers)
                if rewrite:
                    redaction.rewrite_question(trace, rewrite)
                    trace.save(update_fields=["question"])
        for holding, columns, rows in self._loose:
            for row, is_held in self._fresh_rows(rows, self._keys[holding.label]):
                found.others.setdefault(holding.label, {})[row.pk] = is_held
                if not is_held:
                    found.people.update(filter(None, [row.person]))
                    if rewrite:
                        _rewrite_columns(row, columns, rewrite)
        return found

    def _fresh_traces(self) -> Iterator[tuple[Trace, bool]]:
        for traces in redaction.fetch(self._keys[""]):
            held = participants.held(traces)
            for trace in traces:
                if self._apart.isdisjoint(trace.people) or participants.keeps_text(trace, self._apart, held):
                    yield trace, participants.is_text_held(trace, held)

    def _fresh_rows(self, rows: QuerySet[Any], keys: set[int]) -> Iterator[tuple[Any, bool]]:
        for chunk in chunks(keys):
            fresh = list(rows.model._default_manager.filter(pk__in=chunk))
            held = legal_holds.held({row.person for row in fresh})
            yield from ((row, row.person in held) for row in fresh)


def around(project_id: int, app_id: str, family: Sequence[Person], handle: str = "") -> redaction.Around:
    return redaction.Around(project_id, app_id, frozenset([*erasure.person_refs(family), *filter(None, [handle])]))


def extent_of(handle: str) -> redaction.Extent | None:
    """Return the traces that the `Redaction` with this handle reaches, or None if what it names is gone."""
    if handle.startswith(TENANT):
        tenant = Tenant.objects.filter(pk=handle.removeprefix(TENANT)).first()
        return redaction.Within(Stores(SYSTEM.within(tenant.parts)).scopes) if tenant else None
    if handle.startswith(PERSON):
        family = erasure.families([handle.removeprefix(PERSON)])
        return around(family[0].project_id, family[0].app_id, family) if family else None
    revision = Revision.objects.filter(handle=handle).only("project", "app_id", "person").first()
    if not revision:
        return None
    return around(revision.project_id, revision.app_id, erasure.families([revision.person]), handle)


def sweep_tenant(scopes: Sequence[Scope], wanted: Search, *, apart: Subject = _NOBODY) -> Sweep:
    """Look through a whole tenant, but for what goes anyway when the people in `apart` are erased."""
    return Sweep(redaction.Within(scopes), Subject(scopes=scopes), wanted, apart=apart)


def scrub_tenant(stores: Stores, tenant: Tenant, wanted: Terms, *, apart: Subject = _NOBODY) -> Found:
    """Take terms out of all that `sweep_tenant` finds, unless a legal hold keeps it."""
    sweep = sweep_tenant(stores.scopes, wanted, apart=apart)
    with transaction.atomic():
        found = sweep.rewrite(wanted.take_out)
        # Even if nothing was found, since a trace may still wait in another process.
        Redaction.objects.create(handle=f"{TENANT}{tenant.pk}", marks=wanted.marks)
        if found.count > found.held:
            people = [person for chunk in chunks(found.people) for person in Person.objects.filter(digest__in=chunk)]
            data_registry.drop_snapshots(Subject(people))
            ours = [person for person in people if stores.covers(person.project_id, person.app_id)]
            audit_events.record(stores, Action.MEMORY_REDACTED, (), ours, mentions=found.count - found.held)
    return found


def _rewrite_columns(row: Any, columns: Sequence[str], rewrite: Rewrite) -> None:
    for name in columns:
        value = getattr(row, name)
        setattr(row, name, rewrite_row(value, rewrite) if isinstance(value, dict) else rewrite(value))
    row.save(update_fields=columns)
