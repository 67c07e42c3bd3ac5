"""Reads the audit log, and names its actors. It reads only the chains of the tenants where the reader may audit."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import CharField, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Cast, Concat
from django.db.models.lookups import IsNull

from memadmin.agents.models import Key
from memadmin.backends.contract import Count
from memadmin.backends.filters import Field, equals
from memadmin.backends.querysets import count_up_to, hide_from_planner, in_scopes
from memadmin.core.access import ANONYMOUS, COMMAND, SYSTEM, THE_PERSON, Access, Permission
from memadmin.core.errors import NotFound
from memadmin.core.times import EPOCH
from memadmin.core.web.links import is_row_number
from memadmin.core.web.pagination import make_cursor_error, take_page
from memadmin.memories import audit_events
from memadmin.memories.models import HandleRedirect
from memadmin.memories.read.search import list_id_spellings
from memadmin.memories.stores import ListingGap, Stores
from memadmin.memories.write.trash import list_trashed
from memadmin.people import directory
from memadmin.people.models import Person, Suppression, person_digests
from memadmin.tenants.models import ServiceToken, Staff, Tenant
from memadmin.tenants.permissions import AccessibleTenants, list_accessible_tenants
from memadmin.trail.actions import Action
from memadmin.trail.chains import INSTALLATION
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Chain, Event

PEOPLE_IN_A_ROW = 2
MOST_ACTORS = 50  # Of staff, of keys, and of tokens.

_DIGEST = re.compile(r"[0-9a-f]{32}")
_HANDLE = re.compile(r"\d+\.[\w-]+", re.ASCII)
_BUILT_IN = {actor.ref: actor.label for actor in (COMMAND.actor, SYSTEM.actor, ANONYMOUS.actor, THE_PERSON)}


@dataclass(frozen=True)
class AuditQuery:
    actions: Collection[str] | None = None  # None is any.
    actor: str = ""
    outcome: str = ""
    person: str = ""  # An id, or a hash from the log. Those who may read memories can also give a name or address.
    memory: str = ""  # An id, or a handle from the log.
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class AuditLogEntry:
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
class AuditLogPage:
    entries: list[AuditLogEntry]
    next_cursor: str
    gaps: list[ListingGap]  # Where a record's id could not be looked up.


class AuditLog(Stores):
    def __init__(self, access: Access) -> None:
        super().__init__(access, Permission.AUDIT, brief=True)
        self.reads_everything = access.allows(Permission.AUDIT, ())
        self.events = Event.objects.filter(self.match_chains("chain"))
        # Only where they may both audit and read is a hash turned back into a person.
        self.readable = AccessibleTenants(access, Permission.READ) if access.allows(Permission.READ) else None

    @cached_property
    def chains(self) -> dict[str, Tenant | None]:
        """Every chain that the reader may read, with its tenant. A page takes `match_chains` or `find_tenants`."""
        tenants = list_accessible_tenants(self.access, Permission.AUDIT, deleted=True)
        chains: dict[str, Tenant | None] = {INSTALLATION: None} if self.reads_everything else {}
        chains |= {tenant.chain: tenant for tenant in tenants}
        if self.reads_everything:  # Also the chains that have outlived their tenants.
            chains |= {name: chains.get(name) for name in Chain.objects.values_list("name", flat=True)}
        return chains

    def match_chains(self, column: str) -> Q:
        """Return the condition for rows whose column names one of the reader's chains."""
        return Q() if self.reads_everything else Q((f"{column}__in", list(self.chains)))

    def find_tenants(self, chains: Collection[str]) -> dict[str, Tenant | None]:
        """Return the tenant of each of these chains of the reader's, if it has one."""
        if not self.reads_everything:
            return {chain: self.chains[chain] for chain in chains}
        pks = filter(is_row_number, (chain.partition(":")[2] for chain in chains))
        tenants = {tenant.chain: tenant for tenant in Tenant.objects.filter(pk__in=list(pks)).order_by()}
        return {chain: tenants.get(chain) for chain in chains}

    def get_path(self, chain: str) -> str | None:
        tenant = self.chains.get(chain)
        return tenant.path if tenant else None

    def find_event(self, address: str) -> Event | None:
        """Return the event with this `AuditLogEntry.address`."""
        chain, _, seq = address.rpartition(".")
        known = chain.isprintable() and is_row_number(seq)
        return self.events.filter(chain=chain, seq=int(seq)).first() if known else None

    def filter_readable(self, people: QuerySet[Person]) -> QuerySet[Person]:
        return people & directory.select_visible_people(self.readable) if self.readable else people.none()


def get_page(access: Access, query: AuditQuery, *, before: str = "") -> AuditLogPage:
    """Return events, newest first. The cursor is an address, as a row number would show how busy other tenants are."""
    log = AuditLog(access)
    # With a date, the index of times leads straight there. By number, many events would be passed over or sorted.
    dated = query.since or query.until
    order = ("-at", "-pk") if dated else ("-pk",)
    last = log.find_event(before)
    if not before:
        rows = filter_events(log, query)
    elif not last:
        raise make_cursor_error()
    elif dated:
        until = min(query.until or last.at, last.at)
        rows = filter_events(log, replace(query, until=until)).exclude(at=last.at, pk__gte=last.pk)
    else:
        rows = filter_events(log, query).filter(pk__lt=last.pk)
    # The numbers first, which are in an index, so that no whole rows are sorted.
    numbers, has_next = take_page(rows.order_by(*order).values_list("pk", flat=True))
    events = list(Event.objects.filter(pk__in=numbers).order_by(*order))
    entries = _build_entries(log, events, PEOPLE_IN_A_ROW)
    return AuditLogPage(entries, entries[-1].address if has_next else "", log.gaps)


def count_events(access: Access, query: AuditQuery) -> Count:
    return count_up_to(filter_events(AuditLog(access), query))


def list_bypassed_projects(access: Access) -> list[Tenant]:
    """Return the reader's projects whose agents also call Mem0 directly. No event covers those calls."""
    return AccessibleTenants(access, Permission.AUDIT).direct_projects


def get_entry(access: Access, address: str) -> AuditLogEntry:
    log = AuditLog(access)
    event = log.find_event(address)
    if not event:
        raise NotFound("There is no such event here.")
    return _build_entries(log, [event], len(event.people))[0]


def list_actors(access: Access, chosen: str = "") -> tuple[list[tuple[str, str]], bool]:
    """Return the reference and name of each actor in the reader's chains, and whether that is all of them.

    A reader of the whole installation gets only the first few, since choosing a tenant gives all of that one's.
    """
    log = AuditLog(access)
    limit = MOST_ACTORS if log.reads_everything else None
    actors, is_whole = _find_actors(log.events, chosen, limit)
    return sorted(actors.items(), key=lambda pair: pair[1].lower()), is_whole


def filter_events(log: AuditLog, query: AuditQuery) -> QuerySet[Event]:
    conditions = list(_build_conditions(log, query))
    if len(conditions) > 1 and connection.vendor == "sqlite":
        # SQLite cannot tell which condition is rare, and might read the whole log by the index of a common one.
        for candidates in map(log.events.filter, conditions):
            if count_up_to(candidates.values("pk")).exact:
                return Event.objects.filter(hide_from_planner(Q(*conditions)), pk__in=candidates.values("pk"))
    return log.events.filter(*conditions)


def _build_conditions(log: AuditLog, query: AuditQuery) -> Iterator[Q]:
    """Yield the conditions in forms that an index can answer, the likeliest to be rare first."""
    for text, refs in ((query.person, find_person_refs), (query.memory, _find_memory_refs)):
        if text:
            yield match_mentions(refs(log, text))
    if query.outcome == Event.Outcome.DONE:
        yield Q(outcome=query.outcome)
    elif query.outcome:  # SQLite takes a partial index only if its condition is named.
        yield Q(outcome=query.outcome) & ~Q(outcome=Event.Outcome.DONE)
    if query.actions is not None:
        yield Q(action__in=query.actions)
    if query.actor:
        yield Q(actor=query.actor)
    if query.until:  # SQLite takes the index only for a range with two ends.
        yield Q(at__gte=query.since or EPOCH, at__lte=query.until)
    elif query.since:
        yield Q(at__gte=query.since)


def find_person_refs(log: AuditLog, text: str) -> set[str]:
    # Hashed afresh, because the log outlives the list of people.
    scopes = list_hash_scopes(log)
    refs = {digest for project_id, app_id in scopes for digest in person_digests(project_id, app_id, text)}
    matches = log.filter_readable(directory.find_exact_matches(log, text))
    refs.update(directory.select_digests(matches).values_list("digest", flat=True))
    return add_aliases(log, refs | ({text} if _DIGEST.fullmatch(text) else set()))


def add_aliases(log: AuditLog, digests: Collection[str]) -> set[str]:
    named = Person.objects.filter(in_scopes(log.scopes), digest__in=digests)
    return {*digests, *directory.select_families(named).values_list("digest", flat=True)}


def _find_memory_refs(log: AuditLog, text: str) -> set[str]:
    ids = list_id_spellings(text)
    scopes = list_hash_scopes(log)
    log.prefetch_projects(pk for pk, _ in scopes)
    refs = {log.build_handle(pk, app, None, memory_id) for pk, app in scopes for memory_id in ids}
    if _HANDLE.fullmatch(text):
        refs.add(text)
    if not (_HANDLE.fullmatch(text) and log.events.filter(match_mentions([text])).exists()):
        # A record's key also needs its namespace, which only the record knows.
        refs.update(log.find_handles(equals(Field.ID, *ids)))
    refs.update(list_trashed(log).filter(public_id__in=ids).values_list("handle", flat=True))
    # Mem0 gives a memory a new key each time that it is restored, and its events are under them all.
    redirects = HandleRedirect.objects.filter(in_scopes(log.scopes))
    refs.update(redirects.filter(former__in=refs).values_list("handle", flat=True))
    return refs | set(redirects.filter(handle__in=refs).values_list("former", flat=True))


def list_hash_scopes(log: AuditLog) -> set[tuple[int, str | None]]:
    """Return each project and app that a hash could have been made in."""
    rows = log.select_tenants().exclude(parent=None).order_by().values_list("pk", "parent", "path")
    registered: set[tuple[int, str | None]] = set()
    for pk, parent_id, path in rows:
        _org, _project, *app = path.split("/")
        registered.add((parent_id, app[0]) if app and parent_id else (pk, None))
    seen = directory.select_visible_people(log).order_by().values_list("project_id", "app_id").distinct()
    suppressed = Suppression.objects.filter(in_scopes(log.scopes)).values_list("project_id", "app_id").distinct()
    return registered | {(project_id, app_id or None) for project_id, app_id in (*seen, *suppressed)}


def _build_entries(log: AuditLog, events: list[Event], people_per_event: int) -> list[AuditLogEntry]:
    digests = {digest for event in events for digest in event.people[:people_per_event]}
    readable = log.filter_readable(directory.select_visible_people(log))
    people = {person.digest: person for person in readable.filter(digest__in=digests)}
    names = get_actor_names(event.actor for event in events)
    audit_events.record(log, Action.AUDIT_VIEWED, (), people.values())
    tenants = log.find_tenants({event.chain_id for event in events})
    entries = []
    for event in events:
        shown = [(digest, people.get(digest)) for digest in event.people[:people_per_event]]
        entries.append(AuditLogEntry(event, names[event.actor], tenants[event.chain_id], shown))
    return entries


def get_actor_names(refs: Iterable[str]) -> dict[str, str]:
    """Return a name for each reference. An actor who is no longer known goes by their reference."""
    unique_refs = set(refs)
    staff = Staff.objects.filter(pk__in=[ref.removeprefix("staff:") for ref in unique_refs if ref.startswith("staff:")])
    keys = Key.objects.filter(pk__in=[ref.removeprefix("key:") for ref in unique_refs if ref.startswith("key:")])
    tokens = ServiceToken.objects.filter(pk__in=[ref.removeprefix("token:") for ref in unique_refs if "token:" in ref])
    known = _BUILT_IN | _map_names(staff, keys.select_related("agent"), tokens)
    return {ref: known.get(ref, ref) for ref in unique_refs}


def _find_actors(events: QuerySet[Event], chosen: str, limit: int | None) -> tuple[dict[str, str], bool]:
    """Name the actors of these events. Each known one, and the chosen one, costs one index lookup in any log."""

    def first_by(ref: str | Concat) -> QuerySet[Event, Any]:
        # With `=`, PostgreSQL expects an early match and walks the log. With a range, SQLite does.
        same = Q(actor=ref) if connection.vendor == "sqlite" else Q(actor__gte=ref, actor__lte=ref)
        return events.filter(same).order_by("actor").values("actor")[:1]

    def acted(kind: str) -> IsNull:
        return IsNull(Subquery(first_by(Concat(Value(kind), Cast(OuterRef("pk"), CharField())))), False)

    staff = Staff.objects.filter(acted("staff:")).order_by("pk")[:limit]
    keys = Key.objects.filter(acted("key:")).select_related("agent").order_by("pk")[:limit]
    tokens = ServiceToken.objects.filter(acted("token:")).order_by("pk")[:limit]
    found = _map_names(staff, keys, tokens)
    others = [ref for ref in {*_BUILT_IN, chosen} - set(found) if ref and ref.isprintable() and first_by(ref)]
    return found | get_actor_names(others), limit not in (len(staff), len(keys), len(tokens))


def _map_names(staff: QuerySet[Staff], keys: QuerySet[Key], tokens: QuerySet[ServiceToken]) -> dict[str, str]:
    names = {
        actor.ref: actor.label for actor in [*(member.actor for member in staff), *(token.actor for token in tokens)]
    }
    return names | {key.ref: f"{key.agent.label} ({key.prefix})" for key in keys}
