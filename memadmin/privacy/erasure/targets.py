"""Finds what an erasure would remove: the people who have an id, and the other memories that mention them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Q

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.contract import Count
from memadmin.backends.filters import Condition, Field, Filter, Op, equals
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes, scan_columns
from memadmin.backends.serialization import ATTRIBUTES, to_row
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid, NotFound, TooLarge, Unavailable
from memadmin.core.unicode import list_spellings
from memadmin.memories import audit_events
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.read import search
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.terms import Terms
from memadmin.memories.write import trash
from memadmin.memories.write.loose_text import FREE_TEXT_FIELDS, list_free_text
from memadmin.people import data_registry, directory, discovery, legal_holds, lookup
from memadmin.people.data_registry import DataSource, DataSubject
from memadmin.people.models import Hold, Person, Suppression
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

MAX_TERMS = 20
MIN_TERM_LENGTH = 2


@dataclass(frozen=True)
class PersonMatch:
    """One person, in one app."""

    person: Person
    aliases: list[Person]
    home: Tenant
    memories: Count
    others: dict[str, int]  # How much else is kept, by its label.
    holds: list[Hold]
    fault: str  # Why Mem0 could not be counted.


@dataclass(frozen=True)
class MentioningMemory:
    shown: DisplayedMemory
    in_trash: bool
    in_history: bool  # Only a revision, a note, feedback or a source message has the term.
    held: bool


def look_up_people(access: Access, tenant: Tenant, text: str) -> lookup.PersonCandidates:
    """Find whom an id or an email address may mean in the tenant. Call `discover_people` first."""
    return lookup.find_candidates(open_stores(access, tenant), text)


def discover_people(access: Access, tenant: Tenant, text: str) -> str:
    """List those with this id or address who are not listed yet. Return a warning if Mem0 could not be asked."""
    stores = open_stores(access, tenant)
    text = validation.clean_id(text, "user_id")
    fault = ""
    for remote in stores.split_remotes():  # Their memories may have gone straight to Mem0.
        filters: list[Filter] = [equals(Field.SUBJECT, text)]
        if "@" in text:
            keys = {home.policy("email_key") for home in stores.tenants if home.parent} - {"", None}
            filters += [Condition(Field.METADATA, Op.ICONTAINS, text, key) for key in sorted(keys)]
        try:
            for where in filters:
                for memories in remote.walk(where):
                    discovery.discover_people(stores, memories)
        except Unavailable as failure:
            fault = f"Mem0 could not be asked, so someone who is known only there may be missing. {failure}"
    for spelling in list_spellings(text):
        listed = directory.include_aliases(directory.find_by_id(stores, text))
        if listed or not directory.find_exact_matches(stores, text).exists():
            _list_without_memories(stores, directory.draft_in_each_app(stores, spelling), listed)
    return fault


def draft_everywhere(access: Access, tenant: Tenant, user_id: str) -> list[Person]:
    """Return a draft person in each project and app. Erasing them keeps old data out, even if nothing is found."""
    return directory.draft_in_each_app(open_stores(access, tenant), validation.clean_id(user_id, "user_id"))


def preview_people(access: Access, tenant: Tenant, people: Sequence[Person]) -> list[PersonMatch]:
    stores = open_stores(access, tenant)
    holds = legal_holds.find_holds(people)
    audit_events.record(stores, Action.PERSON_VIEWED, (), people)
    return [_build_match(stores, person, holds.get(person.digest, [])) for person in people]


def clean_terms(terms: Sequence[str]) -> list[str]:
    cleaned = list(validation.clean_labels([term for term in terms if term.strip()], "terms"))
    if len(cleaned) > MAX_TERMS or any(len(term) < MIN_TERM_LENGTH for term in cleaned):
        raise Invalid(f"Give up to {MAX_TERMS} terms, each of {MIN_TERM_LENGTH} characters or more.", field="terms")
    return cleaned


def find_mentions(
    access: Access, tenant: Tenant, terms: Sequence[str], *, except_for: Sequence[Person]
) -> list[MentioningMemory]:
    """Return others' memories that contain a term, now or in their history. This reads every memory."""
    stores = open_stores(access, tenant)
    terms = clean_terms(terms)
    if not terms:
        return []
    listed = [person for person in except_for if person.pk]
    own_digests = {person.digest for person in directory.include_aliases(listed)}
    found: dict[str, tuple[Memory, bool, bool]] = {}
    for memory, in_trash, in_history in _scan_for_terms(stores, Terms(terms), own_digests):
        found.setdefault(memory.handle, (memory, in_trash, in_history))
        if len(found) > limits.ITEMS:
            raise TooLarge(f"Over {limits.ITEMS:,} memories contain these terms. Give narrower ones.", field="terms")
    memories = [memory for memory, _, _ in found.values()]
    audit_events.record(stores, Action.MEMORY_SEARCHED, memories)
    not_held = {memory.handle for memory in legal_holds.exclude_held(memories)}
    return [
        MentioningMemory(shown, in_trash, in_history, held=memory.handle not in not_held)
        for shown, (memory, in_trash, in_history) in zip(stores.show(memories), found.values(), strict=True)
    ]


def open_stores(access: Access, tenant: Tenant) -> Stores:
    access.require(Permission.PRIVACY, tenant.parts)
    return Stores(access.within(tenant.parts), Permission.PRIVACY)


def _list_without_memories(stores: Stores, drafts: Sequence[Person], listed: Sequence[Person]) -> None:
    """List those who have only ever asked, and so have traces and no memory. `listed` are their namesakes."""
    suppressions = Suppression.objects.filter(digest__in=[draft.digest for draft in drafts], erased_at__isnull=False)
    known = {*suppressions.values_list("digest", flat=True), *(person.digest for person in listed)}
    unknown = (draft for draft in drafts if draft.digest not in known)
    subject = DataSubject(sorted(unknown, key=lambda draft: draft.app_id))
    for source in data_registry.list_data_sources():
        # A request names an id whether or not anybody has it.
        if source.get_exporter(subject) and PrivacyRequest not in source.stores and source.find(subject).exists():
            # What names an id in no app is found under every app, and must not make a person in each.
            owners = list(listed)
            for draft in subject.people:
                owned = source.find(DataSubject(owners)).values("pk")
                if source.find(DataSubject([draft])).exclude(pk__in=owned).exists():
                    owners += _list_if_found(stores, source, draft)


def _list_if_found(stores: Stores, source: DataSource, draft: Person) -> list[Person]:
    """List a person unless their data has gone meanwhile, and return them if so."""
    with locked(*stores.list_lock_paths([draft])):
        if not source.find(DataSubject([draft])).exists():
            return []
        return [directory.get_or_create_person(draft.project_id, draft.app_id, draft.user_id)]


def _build_match(stores: Stores, person: Person, holds: list[Hold]) -> PersonMatch:
    family = directory.include_aliases([person]) if person.pk else [person]
    counts = []
    fault = ""
    for store in stores.split():
        try:
            counts.append(store.count(search.build_people_filter(family)))
        except Unavailable as failure:
            counts.append(Count(0, exact=False))
            fault = str(failure)
    totals = {source.label: source.find(DataSubject(family)).count() for source in data_registry.list_data_sources()}
    others = {label: count for label, count in totals.items() if count}
    home = stores.home(person.project_id, person.app_id)
    aliases = list(person.shown_aliases) if person.pk else []
    return PersonMatch(person, aliases, home, stores.total(counts), others, holds, fault)


def _scan_for_terms(stores: Stores, terms: Terms, own_digests: set[str]) -> Iterator[tuple[Memory, bool, bool]]:
    """Yield others' memories that contain a term, each with whether it is trashed and whether the match is old.

    No index finds every spelling, so this reads everything, cheaply.
    """
    for memory in stores.scan([ATTRIBUTES[name] for name in FREE_TEXT_FIELDS], terms):
        if directory.get_subject_digest(memory) not in own_digests and terms.occur_in(list_free_text(to_row(memory))):
            yield memory, False, False
    others_trash = trash.list_trashed(stores).exclude(person__in=own_digests)
    for keys in chunks(scan_columns(others_trash, "handle", ["snapshot"], terms)):
        for row in trash.list_trashed(stores).filter(handle__in=keys):
            if terms.occur_in(list_free_text(row.snapshot)):
                yield row.memory, True, False
    for handle in sorted(_scan_history(stores, terms, own_digests)):
        with suppress(NotFound):  # It was deleted straight at Mem0.
            memory, trashed = trash.get_live_or_trashed(stores, handle)
            yield memory, bool(trashed), True


def _scan_history(stores: Stores, terms: Terms, own_digests: set[str]) -> set[str]:
    others = Q(in_scopes(stores.scopes), ~Q(person__in=own_digests))
    changes = Revision.objects.filter(others).exclude(before={}, note="").values_list("handle", "before", "note")
    return {
        *(handle for handle, before, note in changes.iterator() if terms.occur_in([list_free_text(before), note])),
        *scan_columns(Feedback.objects.filter(others), "handle", ["reason"], terms),
        *filter(None, scan_columns(SourceMessage.objects.filter(others), "facts__handle", ["text"], terms)),
    }
