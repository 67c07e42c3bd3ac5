"""Reads the audit log: only the chains of the tenants where the reader may audit."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from memadmin.agents.models import Key
from memadmin.backends.filters import Field, equals
from memadmin.backends.local.sql import in_scopes
from memadmin.core.access import COMMAND, STRANGER, SYSTEM, Access, Permission
from memadmin.core.errors import NotFound
from memadmin.memories import events
from memadmin.memories.finding import spellings
from memadmin.memories.models import Forward
from memadmin.memories.stores import Gap, Stores
from memadmin.memories.trash import in_trash
from memadmin.people import directory
from memadmin.people.models import Person, person_digest
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.reach import Reach
from memadmin.trail.actions import Action
from memadmin.trail.chains import INSTALLATION
from memadmin.trail.models import Event, Mention

PAGE_SIZE = 50
PEOPLE_IN_A_ROW = 2

_DIGEST = re.compile(r"[0-9a-f]{32}")
_HANDLE = re.compile(r"\d+\.[\w-]+", re.ASCII)


@dataclass(frozen=True)
class Wanted:
    actions: Collection[str] = tuple(Action)
    actor: str = ""
    outcome: str = ""
    person: str = ""  # An id, or a hash from the log. Those who may read memories can also give a name or address.
    memory: str = ""  # An id, or a handle from the log.
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Entry:
    event: Event
    actor: str
    tenant: Tenant | None
    people: list[tuple[str, Person | None]]  # Each hash shown, and who that is if the reader may know.

    @property
    def action(self) -> str:
        return Action(self.event.action).label

    @property
    def address(self) -> str:
        return f"{self.event.chain_id}.{self.event.seq}"

    @property
    def unnamed(self) -> int:
        return len(self.event.people) - len(self.people)


@dataclass(frozen=True)
class LogPage:
    entries: list[Entry]
    next_cursor: str
    gaps: list[Gap]  # Where a record's id could not be looked up.


class Log(Stores):
    def __init__(self, access: Access) -> None:
        super().__init__(access, Permission.AUDIT, brief=True)
        self.chains: dict[str, Tenant | None] = {INSTALLATION: None} if access.allows(Permission.AUDIT, ()) else {}
        self.chains |= {tenant.chain: tenant for tenant in self.tenants}
        self.events = Event.objects.filter(chain__in=self.chains)
        # Only where they may both audit and read is a hash turned back into a person.
        self.readable = Reach(access, Permission.READ) if access.allows(Permission.READ) else None

    def named(self, people: QuerySet[Person]) -> QuerySet[Person]:
        return people & directory.visible(self.readable) if self.readable else people.none()


def page(access: Access, wanted: Wanted, *, before: int | None = None) -> LogPage:
    """Events, newest first."""
    log = Log(access)
    rows = _matching(log, wanted).order_by("-pk")
    found = list((rows.filter(pk__lt=before) if before else rows)[: PAGE_SIZE + 1])
    entries = _entries(log, found[:PAGE_SIZE], PEOPLE_IN_A_ROW)
    return LogPage(entries, str(found[-2].pk) if found[PAGE_SIZE:] else "", log.gaps)


def bypassed(access: Access) -> list[Tenant]:
    """The reader's projects whose agents also call Mem0 directly. No event covers those calls."""
    return Reach(access, Permission.AUDIT).bypassed


def entry(access: Access, chain: str, seq: int) -> Entry:
    log = Log(access)
    if not (event := log.events.filter(chain=chain, seq=seq).first() if chain in log.chains else None):
        raise NotFound("There is no such event here.")
    return _entries(log, [event], len(event.people))[0]


def actors(access: Access) -> list[tuple[str, str]]:
    """Everyone who appears in the reader's chains, as a reference and a name."""
    refs = Log(access).events.values_list("actor", flat=True).distinct()
    return sorted(_actor_names(refs).items(), key=lambda pair: pair[1].lower())


def _matching(log: Log, wanted: Wanted) -> QuerySet[Event]:
    plain = {"actor": wanted.actor, "outcome": wanted.outcome, "at__gte": wanted.since, "at__lte": wanted.until}
    rows = log.events.filter(action__in=wanted.actions, **{lookup: value for lookup, value in plain.items() if value})
    for text, refs in ((wanted.person, _person_refs), (wanted.memory, _memory_refs)):
        if text:
            rows = rows.filter(pk__in=Mention.objects.filter(ref__in=refs(log, text)).values("event"))
    return rows


def _person_refs(log: Log, text: str) -> set[str]:
    # Hashed afresh, because the log outlives the list of people.
    refs = {person_digest(project_id, app_id, text) for project_id, app_id in _places(log)}
    refs.update(directory.digests(log.named(directory.exactly(log, text))).values_list("digest", flat=True))
    return refs | ({text} if _DIGEST.fullmatch(text) else set())


def _memory_refs(log: Log, text: str) -> set[str]:
    ids = spellings(text)
    refs = {f"{pk}.{log.backend_of(pk).key_for(pk, app, None, each)}" for pk, app in _places(log) for each in ids}
    if _HANDLE.fullmatch(text):
        refs.add(text)
    if not (_HANDLE.fullmatch(text) and Mention.objects.filter(ref=text, event__chain__in=log.chains).exists()):
        # A record's key also needs its namespace, which only the record knows.
        found = log.ask(lambda backend: list(backend.keys(equals(Field.ID, *ids))))
        refs.update(f"{pk}.{key}" for keys in found for pk, key in keys)
    refs.update(in_trash(log).filter(public_id__in=ids).values_list("handle", flat=True))
    # Mem0 gives a memory a new key each time that it is restored, and its events are under them all.
    forwards = Forward.objects.filter(in_scopes(log.scopes))
    refs.update(forwards.filter(former__in=refs).values_list("handle", flat=True))
    return refs | set(forwards.filter(handle__in=refs).values_list("former", flat=True))


def _places(log: Log) -> set[tuple[int, str | None]]:
    """Each project and app that a hash could have been made in."""
    registered = {(tenant.project.pk, tenant.app_id) for tenant in log.tenants if tenant.parent}
    seen = directory.visible(log).order_by().values_list("project_id", "app_id").distinct()
    return registered | {(project_id, app_id or None) for project_id, app_id in seen}


def _entries(log: Log, found: list[Event], people_each: int) -> list[Entry]:
    digests = {digest for event in found for digest in event.people[:people_each]}
    people = {person.digest: person for person in log.named(directory.visible(log)).filter(digest__in=digests)}
    names = _actor_names(event.actor for event in found)
    events.record(log, Action.AUDIT_VIEWED, (), people.values())
    return [
        Entry(
            event,
            names[event.actor],
            log.chains[event.chain_id],
            [(digest, people.get(digest)) for digest in event.people[:people_each]],
        )
        for event in found
    ]


def _actor_names(refs: Iterable[str]) -> dict[str, str]:
    names = {ref: ref for ref in refs}

    def pks(kind: str) -> list[str]:
        return [ref.removeprefix(kind) for ref in names if ref.startswith(kind)]

    known = {access.actor.ref: access.actor.label for access in (COMMAND, SYSTEM, STRANGER)}
    known |= {staff.actor.ref: staff.email for staff in Staff.objects.filter(pk__in=pks("staff:"))}
    keys = Key.objects.filter(pk__in=pks("key:")).select_related("agent")
    known |= {f"key:{key.pk}": f"{key.agent.name} ({key.prefix})" for key in keys}
    return {ref: known.get(ref, ref) for ref in names}
