"""Hides what an erasure has yet to remove, from the moment that it is ordered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from operator import or_
from typing import TypeVar

from django.db.models import Exists, Model, OuterRef, Q, QuerySet, Subquery

from memadmin.backends import local_tables
from memadmin.backends.filters import Condition, Field, Filter, Not, Op, all_of, any_of, equals, equals_or_absent
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Permission
from memadmin.core.db.sql import fetch_rows
from memadmin.core.unicode import compose, list_spellings
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.traces import participants
from memadmin.memories.traces.erasure import hash_appless_id, match_refs
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.people.models import HIDES_DATA, Person, Suppression, person_digests
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action

M = TypeVar("M", bound=Model)

ARRIVALS = (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED)
_NO_ROWS = Q(pk__in=[])
_ANY_ERASURE_SQL = """SELECT EXISTS (SELECT 1 FROM people_marker WHERE erasing OR unserved)
    OR EXISTS (SELECT 1 FROM tenants_tenant WHERE closed_at IS NOT NULL AND deleted_at IS NULL)"""


@dataclass(frozen=True, repr=False)
class _HiddenPerson:
    project_id: int
    app_id: str
    digest: str
    user_id: str | None  # None once they are no longer listed. Only Mem0 can have their memories then.
    before: datetime | None  # Set once new writes are accepted for them. Until then, everything is hidden.
    is_erasing: bool  # The job is queued or running.


class HiddenData:
    """The people and tenants whose erasure is under way, looked up once, when a read first needs them."""

    def __init__(self, tenants: AccessibleTenants) -> None:
        self._tenants = tenants
        self._permission = tenants.permission

    def __bool__(self) -> bool:
        return bool(self._people or self._closing)

    def reload(self) -> "HiddenData":
        return type(self)(self._tenants)

    def includes(self, memory: Memory) -> bool:
        if any(tenant.scope.contains(memory.project_id, memory.app_id) for tenant in self._closing):
            return True
        if not (self._people and memory.subject):
            return False
        digests = person_digests(memory.project_id, memory.app_id, memory.subject)
        people = (self._people[digest] for digest in digests if digest in self._people)
        return any(
            not person.before or memory.earliest_time < person.before or memory.handle in self._old_handles
            for person in people
        )

    def includes_details_of(self, person: Person) -> bool:
        """Return whether a person's name, address and aliases may date from before their erasure was ordered."""
        return person.digest in self._people

    def includes_person(self, person: Person) -> bool:
        return bool(self) and not self.narrow_people(Person.objects.filter(pk=person.pk)).exists()

    def narrow_filter(self, where: Filter) -> Filter:
        """Return the filter without the hidden memories of the local store."""
        hidden = [all_of(equals(Field.PROJECT_ID, row.project.pk), row.scope.app_filter) for row in self._closing]
        hidden += self._people_filters
        return all_of(where, Not(any_of(*hidden))) if hidden else where

    def narrow_rows(self, rows: QuerySet[M]) -> QuerySet[M]:
        """Leave out the hidden rows of a table that has a memory's `handle`, `project_id`, `app_id` and `person`."""
        if not self:
            return rows
        arrived = _select_new_arrivals().filter(handle=OuterRef("handle"))
        return rows.exclude(Q(~Exists(arrived), person__in=list(self._people)) | self._match_closing())

    def narrow_people(self, people: QuerySet[Person]) -> QuerySet[Person]:
        """Leave out the hidden people, unless something new has been remembered about them."""
        if not self:
            return people
        arrived = _select_new_arrivals().filter(person=OuterRef("digest"))
        return people.exclude(Q(~Exists(arrived), digest__in=list(self._people)) | self._match_closing())

    def narrow_to_changeable(self, where: Filter) -> Filter:
        """Return a delete's filter without what the actor may only read. Only a confined key has any such memory."""
        return where

    def require_changeable(self, memories: Iterable[Memory]) -> None:
        """Refuse memories that the actor may only read."""

    def require_askable(self, where: Filter) -> None:
        """Refuse a filter that names someone whom the actor may not ask about."""

    def narrow_traces(self, traces: QuerySet[Trace]) -> QuerySet[Trace]:
        """Leave out the traces of a hidden person's runs, and those in which they asked, were named or were served."""
        if not self:
            return traces
        refs = defaultdict(list)
        for person in self._people.values():
            refs[person.before].append(person.digest)
            if person.user_id:
                refs[person.before].append(hash_appless_id(person.project_id, person.user_id))
        hidden = [match_refs(group) & _match_before(before) for before, group in refs.items()]
        hidden += self._run_conditions
        return traces.exclude(reduce(or_, hidden, self._match_closing()))

    def _match_closing(self) -> Q:
        return in_scopes([tenant.scope for tenant in self._closing]) if self._closing else _NO_ROWS

    @cached_property
    def _people_filters(self) -> list[Filter]:
        groups = defaultdict(list)
        for person in self._people.values():
            if person.user_id:
                groups[person.project_id, person.app_id, person.before].append(person.user_id)
        filters = []
        for (project_id, app_id, before), user_ids in groups.items():
            parts = [equals(Field.PROJECT_ID, project_id), equals_or_absent(Field.APP_ID, app_id)]
            if before:
                parts.append(any_of(*self._match_old(project_id, app_id, user_ids, before)))
            filters.append(all_of(*parts, equals(Field.SUBJECT, *user_ids)))
        return filters

    def _match_old(self, project_id: int, app_id: str, user_ids: list[str], before: datetime) -> Iterator[Filter]:
        """Yield the filters for what is dated before the order, and for what was stored before it with a later date."""
        yield from (Condition(time, Op.LT, before) for time in (Field.CREATED_AT, Field.OBSERVED_AT))
        postdated = defaultdict(list)
        for row in local_tables.list_dated_from(project_id, app_id, list_spellings(*user_ids), before):
            if f"{project_id}.{row.key}" in self._old_handles:
                postdated[row.namespace].append(row.public_id)
        for namespace, ids in postdated.items():
            yield all_of(equals_or_absent(Field.NAMESPACE, namespace), equals(Field.ID, *ids))

    @cached_property
    def _old_handles(self) -> set[str]:
        return find_old_handles(list(self._people))

    @cached_property
    def _run_conditions(self) -> list[Q]:
        """Return the conditions for the traces that name only a run, and that the job has yet to tie to a person."""
        conditions = []
        for person in self._people.values():
            if person.is_erasing or not person.user_id:
                nearby = Q(project=person.project_id, app_id__in={person.app_id, ""}) & _match_before(person.before)
                conditions.append(nearby & self._match_runs(person))
        return conditions

    def _match_runs(self, person: _HiddenPerson) -> Q:
        if self._tenants.projects[person.project_id].remote:  # Only Mem0 knows their runs, so any run may be theirs.
            prefix = participants.get_run_ref_prefix(person.project_id)
            return Q(Exists(TraceRef.objects.filter(trace=OuterRef("pk"), ref__startswith=prefix)))
        run_ids = local_tables.list_run_ids(person.project_id, person.app_id, [*filter(None, [person.user_id])])
        run_ids.update(Trashed.objects.filter(person=person.digest).values_list("run_id", flat=True))
        return match_refs([participants.make_run_ref(person.project_id, compose(run)) for run in run_ids if run])

    @cached_property
    def _may_hide(self) -> bool:
        """Tell cheaply whether to look any further. An erasure, and all that prepares one, sees everybody."""
        if self._permission is Permission.PRIVACY:
            return False
        if self._tenants.access.is_key:
            return any(project.may_have_erasures for project in self._tenants.projects.values())
        [(found,)] = fetch_rows(_ANY_ERASURE_SQL, [])
        return bool(found)

    @cached_property
    def _people(self) -> dict[str, _HiddenPerson]:
        """Return the hidden people by digest."""
        if not self._may_hide:
            return {}
        rows = Suppression.objects.filter(HIDES_DATA, in_scopes(self._tenants.scopes)).annotate(
            user_id=Subquery(Person.objects.filter(digest=OuterRef("digest")).values("user_id")),
            has_returned=Exists(_select_new_arrivals().filter(person=OuterRef("digest"))),
        )
        people = {}
        for row in rows:
            accepts_writes = row.has_returned or not row.erasing
            if row.erasing or not self._oversees(row):
                before = row.erased_at if accepts_writes else None
                people[row.digest] = _HiddenPerson(
                    row.project_id, row.app_id, row.digest, row.user_id, before, row.erasing
                )
        return people

    def _oversees(self, row: Suppression) -> bool:
        """Return whether the reader is a privacy officer, who may look at what a stalled erasure has left."""
        access = self._tenants.access
        if access.is_key or access.previews_key or self._permission is not Permission.READ:
            return False
        return access.allows(Permission.PRIVACY, (*self._tenants.projects[row.project_id].parts, row.app_id))

    @cached_property
    def _closing(self) -> list[Tenant]:
        """Return the projects and apps that are being deleted. A key's scopes leave them out already."""
        if self._tenants.access.is_key or not self._may_hide:
            return []
        closed = Tenant.objects.filter(closed_at__isnull=False, deleted_at=None).values("pk")
        found = Tenant.objects.filter(Q(pk__in=closed) | Q(parent__in=closed), parent__isnull=False, deleted_at=None)
        return [tenant for tenant in found if tenant.project.pk in self._tenants.projects]


def find_old_handles(digests: list[str]) -> set[str]:
    """Return the handles of these people's memories that arrived before their erasure, whatever dates they claim."""
    arrivals = Revision.objects.filter(person__in=digests, action__in=ARRIVALS)
    arrived_since = _select_new_arrivals().filter(handle=OuterRef("handle"))
    return set(arrivals.exclude(Exists(arrived_since)).values_list("handle", flat=True))


def _match_before(time: datetime | None) -> Q:
    return Q(at__lt=time) if time else Q()


def _select_new_arrivals() -> QuerySet[Revision]:
    """Return the revisions that added a memory after its person's erasure was ordered."""
    erased_at = Suppression.objects.filter(digest=OuterRef("person")).values("erased_at")
    return Revision.objects.filter(action__in=ARRIVALS, at__gte=Subquery(erased_at))
