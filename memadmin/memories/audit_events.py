"""Records what was done to memories and people, on the chain of the tenant that each belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from memadmin.backends.memory import Memory
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person
from memadmin.tenants import security_events
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


def record(
    tenants: AccessibleTenants,
    action: Action,
    memories: Iterable[Memory] = (),
    people: Iterable[Person] = (),
    outcome: Event.Outcome = Event.Outcome.DONE,
    /,
    **details: chains.Detail,
) -> None:
    """Record one event for each tenant touched. A read that showed nothing goes on the chain of the actor's tenant."""
    events = list(build_events(tenants, action, memories, people, outcome, **details))
    if events:
        chains.append_drafts(events)
    else:
        security_events.record_event(tenants.access, action, outcome, **details)


def build_events(
    tenants: AccessibleTenants,
    action: Action,
    memories: Iterable[Memory] = (),
    people: Iterable[Person] = (),
    outcome: Event.Outcome = Event.Outcome.DONE,
    /,
    **details: chains.Detail,
) -> Iterator[Event]:
    handles: dict[str, set[str]] = defaultdict(set)
    digests: dict[str, set[str]] = defaultdict(set)
    memories, people = list(memories), list(people)
    tenants.prefetch_homes([*memories, *people])
    for memory in memories:
        chain = tenants.home(memory.project_id, memory.app_id).chain
        handles[chain].update([memory.handle] if memory.key else [])  # One that Mem0 has yet to store has none.
        digests[chain].update(filter(None, [get_subject_digest(memory)]))
    for person in people:
        digests[tenants.home(person.project_id, person.app_id).chain].add(person.digest)
    actor = tenants.access.actor
    for chain, ids in sorted(digests.items()):
        yield chains.draft_event(chain, actor, action, outcome=outcome, people=ids, memories=handles[chain], **details)
