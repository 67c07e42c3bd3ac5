"""Gathers a person's page: who they are, what is believed about them now, and their timeline. It is audited."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from memadmin.backends.contract import Count, Group
from memadmin.backends.filters import CURRENT, EVERYTHING, Field, Filter, Not, all_of
from memadmin.core.access import Access
from memadmin.core.errors import NotFound
from memadmin.core.times import EPOCH
from memadmin.core.unicode import compose
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.memories import audit_events
from memadmin.memories.read import beliefs, search
from memadmin.memories.read.beliefs import Belief
from memadmin.memories.read.search import SearchResults
from memadmin.memories.remote import pending
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.traces import staff_reads
from memadmin.memories.write import trash
from memadmin.people import directory, legal_holds, suppression
from memadmin.people.models import Hold, Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

TRACES_SHOWN = 5


@dataclass(frozen=True)
class PersonDossier:
    person: Person
    home: Tenant
    total: Count
    agents: list[Group]
    runs: list[Group]
    timeline: SearchResults
    in_trash: int
    aliases: list[Person]
    holds: list[Hold]
    stopped: bool  # They have asked not to be remembered.
    masked: bool
    open_until: datetime | None
    asked: Count  # How many traces are about them.
    traces: list[staff_reads.TraceEntry]  # The latest, on the first page of the whole timeline.
    beliefs: list[tuple[str, list[Belief]]]  # By category, if asked for. `timeline` then has only their memories.

    @property
    def shown_aliases(self) -> list[Person]:
        return [alias for alias in self.aliases if not alias.spelling_of_id]

    @property
    def moments(self) -> list[tuple[datetime, DisplayedMemory | None, staff_reads.TraceEntry | None]]:
        """Return the timeline's memories and traces, newest first."""
        rows = [(row.memory.created_at, row, None) for row in self.timeline.rows]
        end = rows[-1][0] if rows and self.timeline.next_cursor else EPOCH
        asked = [(entry.trace.at, None, entry) for entry in self.traces if entry.trace.at >= end]
        return sorted([*rows, *asked], key=lambda moment: moment[0], reverse=True)


def get_dossier(access: Access, digest: str, *, where: Filter | None, cursor: str = "") -> PersonDossier:
    """Return a person with a page of their timeline, which `where` narrows. None asks for what is believed now."""
    all_stores = Stores(access)
    person = directory.get_person(all_stores, digest)
    # Only their own project is asked, so that another's failure does not show on their page.
    stores = Stores(access.within(all_stores.projects[person.project_id].parts), brief=True)
    require_shown(stores, person)
    family = directory.include_aliases([person])
    traces, trace_count = staff_reads.list_latest(stores, family, 0 if cursor or where != EVERYTHING else TRACES_SHOWN)
    by_person = search.build_people_filter(family)
    policy = stores.masking_policy
    narrowing = beliefs.build_believed_filter() if where is None else policy.narrow_to_readable(where)
    in_timeline = all_of(by_person, narrowing)
    size = beliefs.PAGE_SIZE if where is None else PAGE_SIZE
    memories, next_cursor = search.read_page(stores, in_timeline, cursor, size=size)
    outdated = search.read_page(stores, all_of(by_person, Not(CURRENT)), "", size=size)[0] if where is None else []
    audit_events.record(stores, Action.PERSON_VIEWED, [*memories, *outdated], [person])
    total = stores.count(by_person)
    timeline_total = total if narrowing == EVERYTHING else stores.count(in_timeline)
    agents = merge_groups(stores, by_person, Field.AGENT_ID, lambda group: compose(group.value))
    runs = merge_groups(stores, by_person, Field.RUN_ID, lambda group: compose(group.value))
    unconfirmed = pending.count_pending(stores, person=person.digest)
    timeline = SearchResults(stores.show(memories), timeline_total, next_cursor, gaps=stores.gaps, pending=unconfirmed)
    return PersonDossier(
        person=person,
        home=stores.home(person.project_id, person.app_id),
        total=total,
        agents=list(agents.values()),
        runs=list(runs.values()),
        timeline=timeline,
        in_trash=trash.list_trashed(stores).filter(person__in=[member.digest for member in family]).count(),
        aliases=family[1:],
        holds=legal_holds.find_holds([person]).get(person.digest, []),
        stopped=suppression.is_stopped(person),
        masked=any(map(policy.hides, family)),
        open_until=policy.unmasked_until.get(person.digest) if policy.applies_to(person) else None,
        asked=trace_count,
        traces=traces,
        beliefs=beliefs.group_beliefs(stores, timeline.rows, outdated) if where is None else [],
    )


def require_shown(stores: Stores, person: Person) -> None:
    if stores.hidden.includes_person(person):
        raise NotFound("This person is being erased, so nothing about them is shown.")


def merge_groups(stores: Stores, where: Filter, by: Field, get_key: Callable[[Group], str]) -> dict[str, Group]:
    """Group memories by a field, latest first, and add up the groups that have the same key."""
    merged: dict[str, Group] = {}
    for group in sorted(stores.groups(where, by), key=lambda group: group.last, reverse=True):
        key = get_key(group)
        merged[key] = replace(merged[key], count=merged[key].count + group.count) if key in merged else group
    return merged
