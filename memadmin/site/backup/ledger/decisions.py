"""Tracks when each credential, protection, request and deletion was last decided. The later decision wins."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from enum import StrEnum, auto

from django.db.models import Q

from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.site.backup.models import Decision
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


class DecisionKind(StrEnum):
    """Each comment says what a decision of that kind is named by."""

    PASSWORD = auto()  # The member of staff.
    TWO_STEP = auto()  # The member of staff.
    IDENTITY = auto()  # The chain of a provider's tenant, and the member of staff.
    ROLE = auto()  # The chain, the member of staff and the role.
    AGENT = auto()  # The agent's number.
    SETTING = auto()  # The chain and the setting.
    CONNECTION = auto()  # The chain.
    EXTRACTOR = auto()  # The chain.
    WEBHOOK = auto()  # The endpoint's number.
    SEARCH = auto()  # The installation's chain.
    REQUEST = auto()  # The request's reference.
    PURGED = auto()  # The handle of a memory that staff deleted for good.
    FORGOTTEN = auto()  # The handle of a memory that its person forgot, or that their delete-all removed or found.
    RESTORED = auto()  # The handle of such a memory, which staff took out of the trash.


Decisions = dict[tuple[str, str], datetime]  # By kind and name.

_TWO_STEP = (Action.STAFF_TOTP_ADDED, Action.STAFF_TOTP_REMOVED, Action.STAFF_CODES_ISSUED, Action.STAFF_CODE_USED)
_DECISION_EVENTS = (
    Q(action__in=(Action.STAFF_PASSWORD_SET, *_TWO_STEP, Action.STAFF_GRANTED, Action.STAFF_REMOVED))
    | Q(action__in=(Action.AGENT_SAVED, Action.TENANT_UPDATED, Action.BACKEND_CONNECTED, Action.EXTRACTOR_SAVED))
    | Q(action__in=(Action.STAFF_SSO_LINKED, Action.STAFF_SSO_UNLINKED))
    | Q(action__in=[action for action in Action if action.startswith("privacy.")])
    | (Q(action=Action.MEMORY_PURGED) & ~Q(actor=SYSTEM.actor.ref))  # The system only empties the trash.
    | Q(action=Action.MEMORY_DELETED, details__forgets=True)
    | Q(action__in=(Action.MEMORY_RESTORED, Action.SEARCH_CONFIGURED, Action.WEBHOOK_SAVED))
)


def build_name(*parts: str | int) -> str:
    return "/".join(map(str, parts))


def read_decisions() -> Decisions:
    """Return all that this database knows, from its audit log and from the ledgers that were applied to it."""
    stored = {(row.kind, row.name): row.at for row in Decision.objects.iterator()}
    events = Event.objects.filter(_DECISION_EVENTS, outcome=Event.Outcome.DONE).iterator()
    logged: Iterator[Decisions] = (dict.fromkeys(_list_subjects(event), event.at) for event in events)
    latest = merge(itertools.chain([stored], logged))
    return {
        (kind, name): at
        for (kind, name), at in latest.items()
        if kind != DecisionKind.RESTORED or (DecisionKind.FORGOTTEN, name) in latest
    }


def merge(sources: Iterable[Decisions]) -> Decisions:
    merged: Decisions = {}
    for source in sources:
        for subject, at in source.items():
            merged[subject] = max(at, merged.get(subject, at))
    return merged


def store(latest: Decisions, known: Decisions) -> None:
    """Store what is new to this database, so that its own ledgers pass it on and an older ledger cannot undo it."""
    changed = {subject: at for subject, at in latest.items() if known.get(subject) != at}
    rows = (Decision(kind=kind, name=name, at=at) for (kind, name), at in changed.items())
    Decision.objects.bulk_create(
        rows, limits.CHUNK, update_conflicts=True, unique_fields=["kind", "name"], update_fields=["at"]
    )


def dump(decisions: Decisions) -> dict[str, dict[str, datetime]]:
    by_kind: dict[str, dict[str, datetime]] = {}
    for (kind, name), at in decisions.items():
        by_kind.setdefault(kind, {})[name] = at
    return by_kind


def load(by_kind: Mapping[str, Mapping[str, str]]) -> Decisions:
    return {(kind, name): datetime.fromisoformat(at) for kind, times in by_kind.items() for name, at in times.items()}


def _list_subjects(event: Event) -> Iterator[tuple[DecisionKind, str]]:
    chain = event.chain_id
    details = event.details
    match event.action:
        case Action.STAFF_PASSWORD_SET:
            yield DecisionKind.PASSWORD, details.get("staff", event.actor)
        case action if action in _TWO_STEP:
            yield DecisionKind.TWO_STEP, details.get("staff", event.actor)
        case Action.STAFF_GRANTED | Action.STAFF_REMOVED:
            yield DecisionKind.ROLE, build_name(chain, details["staff"], details["role"])
        case Action.STAFF_SSO_LINKED | Action.STAFF_SSO_UNLINKED:
            yield DecisionKind.IDENTITY, build_name(chain, details["staff"])
        case Action.AGENT_SAVED:
            yield DecisionKind.AGENT, build_name(details["agent"])
        case Action.WEBHOOK_SAVED:
            yield DecisionKind.WEBHOOK, build_name(details["webhook"])
        case Action.TENANT_UPDATED:
            yield from ((DecisionKind.SETTING, build_name(chain, field)) for field in details.get("fields", []))
        case Action.BACKEND_CONNECTED:
            yield DecisionKind.CONNECTION, chain
        case Action.EXTRACTOR_SAVED:
            if set(details.get("fields", [])) - {"instructions", "categories"}:
                yield DecisionKind.EXTRACTOR, chain
        case Action.SEARCH_CONFIGURED:
            yield DecisionKind.SEARCH, chain
        case Action.MEMORY_PURGED:
            yield from ((DecisionKind.PURGED, handle) for handle in (*event.memories, *details.get("formerly", [])))
        case Action.MEMORY_DELETED:
            yield from ((DecisionKind.FORGOTTEN, handle) for handle in event.memories)
        case Action.MEMORY_RESTORED:
            yield from ((DecisionKind.RESTORED, handle) for handle in event.memories)
        case _ if "reference" in details:
            yield DecisionKind.REQUEST, details["reference"]
