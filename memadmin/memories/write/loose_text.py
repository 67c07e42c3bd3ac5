"""Redacts the text that belongs to no memory: traces, withheld writes, and messages that left no fact."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Max, Model, Q, QuerySet

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import LockPath, locked
from memadmin.memories import audit_events
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.terms import TermFinder, Terms
from memadmin.memories.traces import erasure, participants, queries
from memadmin.memories.traces.models import Trace
from memadmin.people import data_registry, legal_holds
from memadmin.people.data_registry import DataSource, DataSubject, Rewrite
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.trail.actions import Action

FREE_TEXT_FIELDS = ("memory", "source", "metadata", "content", "tags", "categories", "kind")
# A `Redaction` that is about no single memory has one of these before a digest or a key, in place of a handle.
PERSON_PREFIX, TENANT_PREFIX = "person.", "tenant."

_NOBODY = DataSubject()
_TRACES = ""  # It stands where the other rows have their data source's label.
_RowKey = tuple[str, int]


@dataclass(frozen=True)
class PersonTraces:
    """The traces that may have what one person said: those that they are in, and those whose asker is not known.

    A search by a run or by an agent alone names nobody, and what it asks is still somebody's words.
    """

    project_id: int
    app_id: str
    refs: frozenset[str]

    @property
    def project_ids(self) -> list[int]:
        return [self.project_id]

    def list_lock_paths(self) -> list[LockPath]:
        return [Tenant.objects.get(pk=self.project_id).get_app_lock_path(self.app_id)]

    def rows(self) -> QuerySet[Trace]:
        unclaimed = Q(project=self.project_id, app_id__in={self.app_id, ""}, askers=[])
        return Trace.objects.filter(erasure.match_refs(self.refs) | unclaimed)

    def includes(self, trace: Trace, refs: set[str]) -> bool:
        nearby = trace.project_id == self.project_id and trace.app_id in (self.app_id, "")
        return not self.refs.isdisjoint(refs) or (nearby and not trace.askers)


@dataclass(frozen=True)
class TenantTraces:
    scopes: Sequence[Scope]

    @property
    def project_ids(self) -> list[int]:
        return [scope.project_id for scope in self.scopes]

    def list_lock_paths(self) -> list[LockPath]:
        projects = Tenant.objects.in_bulk(self.project_ids)
        whole = [projects[scope.project_id].lock_path for scope in self.scopes if scope.apps is None]
        apps = [(projects[scope.project_id], app_id) for scope in self.scopes for app_id in scope.apps or ()]
        return whole + [project.get_app_lock_path(app_id) for project, app_id in apps]

    def rows(self) -> QuerySet[Trace]:
        # A project's key may ask about an app's people without naming the app.
        about_people = erasure.find_by_people_in([scope for scope in self.scopes if scope.apps is not None])
        return Trace.objects.filter(in_scopes(self.scopes) | Q(pk__in=about_people.values("pk")))

    def includes(self, trace: Trace, refs: set[str]) -> bool:
        apps = [trace.app_id] if trace.app_id else ["", *trace.people.values()]
        return any(scope.contains(trace.project_id, app_id) for scope in self.scopes for app_id in apps)


TraceSelection = PersonTraces | TenantTraces


@dataclass
class LooseTextMatches:
    """Lists the rows that contain a term, each with whether a legal hold keeps it."""

    traces: dict[int, bool] = field(default_factory=dict)
    others: dict[str, dict[int, bool]] = field(default_factory=dict)  # By the label of their data source.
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

    def add(self, more: "LooseTextMatches") -> None:
        self.traces |= more.traces
        self.people |= more.people
        for label, rows in more.others.items():
            self.others.setdefault(label, {}).update(rows)


def rewrite_fields(row: Mapping[str, Any], rewrite: Rewrite) -> dict[str, Any]:
    """Rewrite the free-text fields, and leave ids and times as they are."""
    return {name: rewrite(value) if name in FREE_TEXT_FIELDS else value for name, value in row.items()}


def list_free_text(row: Mapping[str, Any]) -> list[Any]:
    return [row[name] for name in FREE_TEXT_FIELDS if name in row]


def find_rows_with_term(rows: QuerySet[Any], key: str, columns: Sequence[str], terms: TermFinder) -> list[Any]:
    """Return `key` of each row with a term in one of these columns, which contain free text or a memory's fields."""
    return [
        row_key
        for row_key, *texts in rows.values_list(key, *columns).iterator()
        if terms.occur_in([list_free_text(text) if isinstance(text, dict) else text for text in texts])
    ]


class LooseTextScan:
    """Searches for terms outside any transaction, so that `rewrite` need only read the rows that came since."""

    def __init__(
        self, extent: TraceSelection, subject: DataSubject, terms: TermFinder, *, except_for: DataSubject = _NOBODY
    ) -> None:
        """Run the search. In a whole tenant it skips memories' histories, since staff choose for each memory."""
        self._terms = terms
        self._excluded = participants.find_digests(except_for)
        self._traces = extent.rows()
        self._sources: list[tuple[DataSource, tuple[str, ...], QuerySet[Any]]] = []
        for source in data_registry.list_data_sources():
            if source.loose:
                rows = source.find(subject).exclude(person__in=except_for.digests)
                rows = rows.filter(source.loose.unattached) if subject.scopes else rows
                self._sources.append((source, source.loose.columns, rows))
        self._keys: set[_RowKey] = set()
        # Keys do not arrive in commit order. Under the lock, every row here with a lower key has been committed.
        with locked(*extent.list_lock_paths()):
            lock_project_rows(extent.project_ids)
            models: set[type[Model]] = {Trace, *(rows.model for _, _, rows in self._sources)}
            self._last_keys = {model: model._default_manager.aggregate(last=Max("pk"))["last"] or 0 for model in models}
        self._read_rows(only_new=False)

    def found(self) -> LooseTextMatches:
        return self._collect_matches(self._keys, None)

    def rewrite(self, rewrite: Rewrite) -> LooseTextMatches:
        """Rewrite what no legal hold keeps. Call it inside a transaction."""
        self._read_rows(only_new=True)
        return self._collect_matches(self._keys, rewrite)

    @property
    def has_backlog(self) -> bool:
        """Return whether more rows are left than one short transaction should rewrite."""
        return len(self._keys) > limits.WRITE_CHUNK

    def rewrite_some(self, rewrite: Rewrite) -> LooseTextMatches:
        """Rewrite one batch, which `rewrite` then skips. Call it inside a transaction."""
        return self._collect_matches([self._keys.pop() for _ in range(limits.WRITE_CHUNK)], rewrite)

    def _read_rows(self, *, only_new: bool) -> None:
        def narrow(rows: QuerySet[Any]) -> QuerySet[Any]:
            return rows.filter(pk__gt=self._last_keys[rows.model]) if only_new else rows

        questions = narrow(self._traces).values_list("pk", "question").iterator()
        keys = [pk for pk, question in questions if self._terms.occur_in(queries.list_free_text(question))]
        self._keys.update((_TRACES, pk) for pk in keys)
        for source, columns, rows in self._sources:
            keys = find_rows_with_term(narrow(rows), "pk", columns, self._terms)
            self._keys.update((source.label, pk) for pk in keys)

    def _collect_matches(self, keys: Collection[_RowKey], rewrite: Rewrite | None) -> LooseTextMatches:
        found = LooseTextMatches()
        for trace, is_held in self._reload_traces([pk for label, pk in keys if label == _TRACES]):
            found.traces[trace.pk] = is_held
            if not is_held:
                found.people.update(trace.askers)
                if rewrite:
                    rewrite_question(trace, rewrite)
                    trace.save(update_fields=["question"])
        for source, columns, rows in self._sources:
            for chunk in chunks(pk for label, pk in keys if label == source.label):
                current = list(rows.model._default_manager.filter(pk__in=chunk))
                held_people = legal_holds.find_held_digests({row.person for row in current})
                for row in current:
                    found.others.setdefault(source.label, {})[row.pk] = row.person in held_people
                    if row.person not in held_people:
                        found.people.update(filter(None, [row.person]))
                        if rewrite:
                            rewrite_columns(row, columns, rewrite)
                            row.save(update_fields=columns)
        return found

    def _reload_traces(self, pks: list[int]) -> Iterator[tuple[Trace, bool]]:
        for chunk in chunks(pks):
            traces = list(Trace.objects.filter(pk__in=chunk))
            held = participants.find_held(traces)
            for trace in traces:
                if self._excluded.isdisjoint(trace.people) or participants.keeps_text(trace, self._excluded, held):
                    yield trace, participants.is_text_held(trace, held)


def build_person_extent(project_id: int, app_id: str, family: Sequence[Person], handle: str = "") -> PersonTraces:
    return PersonTraces(project_id, app_id, frozenset([*erasure.list_person_refs(family), *filter(None, [handle])]))


def find_extent(handle: str) -> TraceSelection | None:
    """Return the traces that the `Redaction` with this handle applies to, or None if what it names is gone."""
    if handle.startswith(TENANT_PREFIX):
        tenant = Tenant.objects.filter(pk=handle.removeprefix(TENANT_PREFIX)).first()
        return TenantTraces(Stores(SYSTEM.within(tenant.parts)).scopes) if tenant else None
    if handle.startswith(PERSON_PREFIX):
        family = erasure.find_with_aliases([handle.removeprefix(PERSON_PREFIX)])
        return build_person_extent(family[0].project_id, family[0].app_id, family) if family else None
    revision = Revision.objects.filter(handle=handle).only("project", "app_id", "person").first()
    if not revision:
        return None
    family = erasure.find_with_aliases([revision.person])
    return build_person_extent(revision.project_id, revision.app_id, family, handle)


def scan_tenant(scopes: Sequence[Scope], terms: TermFinder, *, except_for: DataSubject = _NOBODY) -> LooseTextScan:
    """Search a whole tenant, except for what is removed anyway when the people in `except_for` are erased."""
    return LooseTextScan(TenantTraces(scopes), DataSubject(scopes=scopes), terms, except_for=except_for)


def redact_tenant(
    stores: Stores, tenant: Tenant, terms: Terms, *, except_for: DataSubject = _NOBODY
) -> LooseTextMatches:
    """Take terms out of all that `scan_tenant` finds, unless a legal hold keeps it."""
    scan = scan_tenant(stores.scopes, terms, except_for=except_for)
    found = LooseTextMatches()
    while scan.has_backlog:
        with locked(tenant.lock_path):
            found.add(_redact_rows(stores, scan.rewrite_some, terms))
    with locked(tenant.lock_path):
        found.add(_redact_rows(stores, scan.rewrite, terms))
        # It is recorded even if nothing was found, since a trace may still wait in another process.
        Redaction.objects.create(handle=f"{TENANT_PREFIX}{tenant.pk}", marks=terms.marks)
    return found


def _redact_rows(stores: Stores, rewrite: Callable[[Rewrite], LooseTextMatches], terms: Terms) -> LooseTextMatches:
    lock_project_rows(scope.project_id for scope in stores.scopes)
    found = rewrite(terms.redact)
    if found.count > found.held:
        people = [person for chunk in chunks(found.people) for person in Person.objects.filter(digest__in=chunk)]
        data_registry.drop_snapshots(DataSubject(people))
        accessible = [person for person in people if stores.covers(person.project_id, person.app_id)]
        audit_events.record(stores, Action.MEMORY_REDACTED, (), accessible, mentions=found.count - found.held)
    return found


def rewrite_columns(row: Any, columns: Sequence[str], rewrite: Rewrite) -> None:
    """Rewrite columns that contain free text or a memory's fields, without saving the row."""
    for name in columns:
        value = getattr(row, name)
        setattr(row, name, rewrite_fields(value, rewrite) if isinstance(value, dict) else rewrite(value))


def rewrite_question(trace: Trace, rewrite: Rewrite) -> None:
    trace.question = queries.Question.load(trace.question).rewrite_text(rewrite).dump()
