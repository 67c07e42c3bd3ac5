"""Reads what staff see besides search results: one memory, the trash, and people. Each read is audited."""

import re
from dataclasses import dataclass, field, replace

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Count, Group, HistoryEntry, Search
from memadmin.backends.filters import Field, Not, all_of, build_expired_filter
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import count_up_to, in_scopes
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import NotFound, Problem, Unavailable
from memadmin.core.web.pagination import take_page
from memadmin.memories import audit_events, people_index
from memadmin.memories.models import Feedback, Lock, Revision, Supersession, Trashed
from memadmin.memories.read import dossiers, history, search
from memadmin.memories.read.search import SearchResults
from memadmin.memories.remote import outcomes, pending
from memadmin.memories.stores import DisplayedMemory, ListingGap, Stores
from memadmin.memories.traces import staff_reads
from memadmin.memories.write import supersessions, trash
from memadmin.people import aliases, directory, legal_holds, lookup
from memadmin.people.models import Person, person_digest
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

LINK_PREVIEW_SIZE = 5
REPLACEMENTS_SHOWN = 8


@dataclass(frozen=True)
class MemoryDetail:
    shown: DisplayedMemory
    versions: list[history.MemoryVersion]
    feedback: Feedback | None
    trashed: Trashed | None
    may: frozenset[Permission]
    own_history: list[HistoryEntry] = field(default_factory=list)  # The backend's.
    held: bool = False
    history_fault: str = ""
    lock: Lock | None = None
    served: staff_reads.ServedCount | None = None
    replaced: list[DisplayedMemory] = field(default_factory=list)

    @property
    def author(self) -> str:
        first = self.versions[0].revision if self.versions else None
        if first and first.action == Action.MEMORY_IMPORTED:
            return f"An import ({first.actor_label})"
        return first.actor_label if first and first.action == Action.MEMORY_ADDED else ""

    @property
    def last_editor(self) -> str:
        """Return who last changed the memory, or "" if that was not through memadmin, as in a direct call to Mem0."""
        last = self.versions[-1]
        return last.revision.actor_label if last.revision.pk and last.is_current else ""


@dataclass(frozen=True)
class TrashPage:
    rows: list[tuple[DisplayedMemory, Trashed]]
    total: int
    next_cursor: str
    pending: int  # Deletes that Mem0 has yet to confirm.
    skips_masked: bool


@dataclass(frozen=True)
class PersonRow:
    person: Person
    home: Tenant
    memories: Group | None
    gap: ListingGap | None  # If set, `memories` is only a lower bound.


@dataclass(frozen=True)
class PeoplePage:
    rows: list[PersonRow]
    total: int
    next_cursor: str
    gaps: list[ListingGap]


def get_detail(access: Access, handle: str, purpose: Permission = Permission.READ) -> MemoryDetail:
    """Return a memory, live or in the trash, with its revisions."""
    stores = Stores(access)
    memory, trashed = trash.get_live_or_trashed(stores, handle)
    stores.require(purpose, [memory])
    if purpose is not Permission.READ:
        stores.masking_policy.require_unmasked(memory)
    if stores.get_tenant_of(memory).remote and not trashed:
        outcomes.record_landed_changes([memory])
    [shown] = stores.show([memory])
    audit_events.record(stores, Action.MEMORY_VIEWED, [memory])
    may = frozenset(permission for permission in Permission if access.allows(permission, shown.home.parts))
    served = staff_reads.count_servings(stores, memory) if purpose is Permission.READ else None
    held = not legal_holds.exclude_held([memory])
    if shown.masked:
        masked_row = _mask_trash_row(trashed) if trashed else None
        return MemoryDetail(shown, [], None, masked_row, may, held=held, served=served)
    feedback = Feedback.objects.filter(handle=memory.handle).first()
    lock = Lock.objects.filter(handle=memory.handle).first()
    versions = history.list_versions(memory)
    found = MemoryDetail(shown, versions, feedback, trashed, may, held=held, lock=lock, served=served)
    if trashed or purpose is not Permission.READ:
        return found
    try:
        found = replace(found, replaced=list_replaced(stores, memory))
        return replace(found, own_history=stores.get_backend(memory.project_id).history(memory))
    except Problem as problem:
        return replace(found, history_fault=str(problem))


def get_trashed_detail(access: Access, handle: str, purpose: Permission) -> MemoryDetail:
    trash.get_trashed(Stores(access), handle)
    return get_detail(access, handle, purpose)


def list_possible_replacements(access: Access, memory: Memory, text: str = "") -> list[DisplayedMemory]:
    """Return the same person's other current memories: those closest to the memory, or to `text`, first."""
    stores = Stores(access, brief=True)
    where = all_of(supersessions.build_peers_filter(stores, memory), Not(build_expired_filter()))
    query = Search((text.strip() or memory.wording)[: limits.QUERY_END - 1], REPLACEMENTS_SHOWN + 1)
    hits = stores.get_backend(memory.project_id).search(where, query).hits
    others = [hit.memory for hit in hits if hit.memory.handle != memory.handle][:REPLACEMENTS_SHOWN]
    audit_events.record(stores, Action.MEMORY_LISTED, others)
    return stores.show(others)


def list_replaced(stores: Stores, memory: Memory) -> list[DisplayedMemory]:
    """Return the memories that this one has replaced, the latest first."""
    decisions = Supersession.objects.filter(replacement=memory.handle).order_by("-pk")[:REPLACEMENTS_SHOWN]
    found = stores.get_many(decisions.values_list("handle", flat=True))
    replaced = [older for older in found if not older.is_current]
    if not replaced:
        return []
    audit_events.record(stores, Action.MEMORY_LISTED, replaced)
    return stores.show(replaced)


def find_first_written(access: Access, *, actor: str) -> str | None:
    """Return the handle of the first memory that an actor wrote. It says nothing about anyone."""
    revisions = Revision.objects.filter(in_scopes(Stores(access).scopes), actor=actor)
    return revisions.order_by("pk").values_list("handle", flat=True).first()


def list_trash(access: Access, *, text: str = "", person: str = "", before: int | None = None) -> TrashPage:
    """Return a page of the trash, last deleted first. `text` is a person, a memory's id, or part of its text."""
    stores = Stores(access)
    rows = _search_trash(stores, text, person).order_by("-pk")
    found, next_cursor = take_page(rows.filter(pk__lt=before) if before else rows, lambda row: row.pk)
    memories = [row.memory for row in found]
    audit_events.record(stores, Action.MEMORY_LISTED, memories, trash=True)
    of_person = {"person": person} if person else {}
    pending_count = pending.count_pending(stores, action=Action.MEMORY_DELETED, **of_person)
    pairs = zip(stores.show(memories), found, strict=True)
    listed = [(shown, _mask_trash_row(row) if shown.masked else row) for shown, row in pairs]
    skips_masked = bool(text and stores.masking_policy.masked_tenants)
    return TrashPage(listed, rows.count(), next_cursor, pending_count, skips_masked)


def count_trash(access: Access, *, text: str = "", person: str = "") -> Count:
    return count_up_to(_search_trash(Stores(access), text, person))


def count_people(access: Access, *, text: str = "") -> Count:
    stores = Stores(access)
    return count_up_to(_search_people(stores, text))


def list_people(access: Access, *, text: str = "", after: str = "") -> PeoplePage:
    """Return a page of people, by name. `after` is the digest of the last one seen."""
    stores = Stores(access, brief=True)
    people_index.index_newest(stores)
    if text:
        people_index.index_user_id(stores, text)
    rows = everyone = _search_people(stores, text)
    if after:
        last = directory.select_visible_people(stores).filter(digest=after).first()
        if not last:
            raise NotFound("The list has changed since this page was made. Go back to the first page.")
        rows = rows.filter(Q(folded_label__gt=last.folded_label) | Q(folded_label=last.folded_label, pk__gt=last.pk))
    people, next_cursor = take_page(rows, lambda person: person.digest)
    stores.prefetch_homes(people)
    groups = _count_by_person(stores, people)
    audit_events.record(stores, Action.PERSON_LISTED, (), people)
    gaps = {gap.project.pk: gap for gap in stores.gaps}
    listed = []
    for person in people:
        home = stores.home(person.project_id, person.app_id)
        listed.append(PersonRow(person, home, groups.get(person.digest), gaps.get(person.project_id)))
    return PeoplePage(listed, everyone.count(), next_cursor, stores.gaps)


def find_people(access: Access, text: str) -> PeoplePage:
    """Return the people whose id, alias or email address is exactly this text."""
    text = validation.clean_id(text, "person")
    stores = Stores(access, brief=True)
    if stores.remotes:
        people_index.discover_user_id(stores, text)
    # The ticket of someone who is being erased must not fall through to a person who has that id for an address.
    matches = lookup.find_candidates(stores, text).best
    people = [person for person in matches if not stores.hidden.includes_person(person)][: lookup.MOST_SHARING]
    if not people and stores.gaps:
        message = "The backend does not answer, so this person could not be looked for. Try again shortly."
        raise Unavailable(message, code="incomplete")
    if len(people) > 1 or stores.gaps:  # A sure match is audited when their page opens.
        audit_events.record(stores, Action.PERSON_LISTED, (), people)
    rows = [PersonRow(person, stores.home(person.project_id, person.app_id), None, None) for person in people]
    return PeoplePage(rows, len(rows), "", stores.gaps)


def get_person(access: Access, digest: str, purpose: Permission = Permission.READ) -> tuple[Person, Tenant]:
    stores = Stores(access)
    found = _get_shown_person(stores, digest)
    home = stores.home(found.project_id, found.app_id)
    access.require(purpose, home.parts)
    audit_events.record(stores, Action.PERSON_VIEWED, (), [found])
    return found, home


def preview_link(access: Access, digest: str, user_id: str) -> tuple[list[Person], SearchResults]:
    """Return the people whom linking this id would join to a person, and their newest memories."""
    stores = Stores(access)
    people_index.index_user_id(stores, user_id)
    others = aliases.list_people_to_link(_get_shown_person(stores, digest), user_id)
    others = [person for person in others if not stores.hidden.includes_person(person)]
    memories = search.read_page(stores, search.build_people_filter(others), "")[0][:LINK_PREVIEW_SIZE]
    audit_events.record(stores, Action.PERSON_VIEWED, memories, others)
    return others, SearchResults(stores.show(memories), stores.count(search.build_people_filter(others)), "")


def _search_people(stores: Stores, text: str) -> QuerySet[Person]:
    people = directory.find_by_prefix(stores, text) if text else directory.select_main_people(stores)
    return stores.hidden.narrow_people(people)


def _get_shown_person(stores: Stores, digest: str) -> Person:
    person = directory.get_person(stores, digest)
    dossiers.require_shown(stores, person)
    return person


def _search_trash(stores: Stores, text: str, person: str) -> QuerySet[Trashed]:
    rows = trash.list_trashed(stores)
    if person:
        rows = rows.filter(person__in=directory.select_digests(Person.objects.filter(digest=person)))
    if text:
        people = directory.select_digests(directory.find_by_prefix(stores, text))
        in_text = Q(snapshot__memory__iregex=re.escape(text))  # SQLite's LIKE knows letter case only in ASCII.
        in_text &= stores.masking_policy.build_readable_q()
        rows = rows.filter(Q(person__in=people) | Q(public_id__in=search.list_id_spellings(text)) | in_text)
    return rows


def _mask_trash_row(row: Trashed) -> Trashed:
    return Trashed(at=row.at, purge_at=row.purge_at, actor_label=row.actor_label)


def _count_by_person(stores: Stores, people: list[Person]) -> dict[str, Group]:
    """Count each person's memories under all their ids, by the digest of their main id."""
    family = directory.include_aliases(people)
    digests = {person.pk: person.digest for person in people}
    main_digests = {member.digest: digests[member.alias_of_id or member.pk] for member in family}

    def get_main_digest(group: Group) -> str:
        return main_digests[person_digest(group.project_id, group.app_id, group.value)]

    return dossiers.merge_groups(stores, search.build_people_filter(family), Field.SUBJECT, get_main_digest)
