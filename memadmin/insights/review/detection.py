"""Runs the detectors over memories, and brings the queue into line with what they find. It never pairs two people."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from django.db.models.functions import Coalesce

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import pairs, sensitive
from memadmin.insights.review import rules
from memadmin.insights.review.models import ReviewItem, announce_items
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.stores import Stores
from memadmin.people import directory, suppression
from memadmin.people.models import Person

Kind = ReviewItem.Kind

EVENT_CLASSES = ("episodic", "working")  # Records of what happened, which may well happen twice.

PAIRS = (ReviewItem.Kind.DUPLICATE, ReviewItem.Kind.CONFLICT)


class MemoryHistories:
    """The earlier states of some memories and their negative feedback, read in two queries."""

    def __init__(self, memories: Iterable[Memory]) -> None:
        self.states: dict[str, list[tuple[datetime, dict[str, Any]]]] = defaultdict(list)
        self.feedback: dict[str, Feedback] = {}
        for handles in chunks(memory.handle for memory in memories):
            for handle, at, before in Revision.objects.filter(handle__in=handles).values_list("handle", "at", "before"):
                if before:
                    self.states[handle].append((at, before))
            negative = Feedback.objects.filter(handle__in=handles).exclude(rating=Feedback.Rating.POSITIVE)
            self.feedback.update((row.handle, row) for row in negative)

    def get_complaint(self, memory: Memory) -> Feedback | None:
        """Return the negative feedback on a memory's present wording."""
        reworded = (at for at, before in self.states[memory.handle] if before.keys() & {"memory", "content"})
        row = self.feedback.get(memory.handle)
        return row if row and all(at < row.at for at in reworded) else None

    def find_sensitive(self, stores: Stores, memory: Memory, kinds: Iterable[str]) -> dict[str, set[str]]:
        """Return the sensitive data in a memory, or in what it said before."""
        rows = [to_row(memory), *(before for _, before in self.states[memory.handle])]
        values = [rules.list_scanned_values(stores.get_tenant_of(memory), row) for row in rows]
        return sensitive.find_sensitive_data(values, kinds)


def hash_finding(kind: str, memories: Sequence[Memory], found: Iterable[str] = ()) -> str:
    """Return an item's key. It changes with the words, so a dismissal covers what was seen and no more."""
    texts = sorted(found) or [memory.wording for memory in memories]
    return keyed_hash("review", kind, *(memory.handle for memory in memories), *texts)


def age_order(memory: Memory) -> tuple[datetime, str]:
    """Return the key that sorts a pair into the older and the newer."""
    return memory.created_at, memory.key


def examine_memories(stores: Stores, fresh: Sequence[Memory], others: Sequence[Memory]) -> None:
    """Examine some memories of one person, or of nobody, and compare them with each other and with `others`."""
    if not fresh:
        return
    enabled = rules.list_enabled(stores.get_tenant_of(fresh[0]))
    items = list(_find_single_items(stores, fresh, enabled))
    items += [item for item in _find_pair_items(stores, fresh, others) if item.kind in enabled]
    _store_items(stores, items, fresh, others)


def raise_conflict(stores: Stores, older: Memory, newer: Memory) -> None:
    """Leave it to staff whether one memory outdates another."""
    if Kind.CONFLICT in rules.list_enabled(stores.get_tenant_of(older)):
        pair = sorted((older, newer), key=age_order)
        _store_items(stores, [build_item(Kind.CONFLICT, pair)], pair, [])


def pass_memory(kind: str, memory: Memory) -> None:
    """Record that staff have passed this wording, as if they had dismissed its item. Call it in a transaction."""
    item = build_item(kind, [memory])
    item.dismissed = True
    ReviewItem.objects.filter(key=item.key).delete()
    item.save()


def _store_items(stores: Stores, items: list[ReviewItem], fresh: Sequence[Memory], others: Sequence[Memory]) -> None:
    if not items:
        return
    with locked(*stores.list_lock_paths(items)):
        # While the detectors ran, someone may have been erased, or two ids unlinked. Neither may get an item.
        refusals = zip(fresh, suppression.find_refusals(fresh), strict=True)
        erased = {memory.handle for memory, refusal in refusals if refusal and refusal.code != suppression.STOPPED}
        unlinked = {item.key for item in find_cross_person_pairs(items, [*fresh, *others])}
        passed = unlinked | set(
            ReviewItem.objects.filter(key__in=[item.key for item in items]).values_list("key", flat=True)
        )
        wanted = {item.key: item for item in items if erased.isdisjoint(item.handles) and item.key not in passed}
        ReviewItem.objects.bulk_create(wanted.values(), ignore_conflicts=True)
        announce_items(stores, list(wanted.values()))


def _find_single_items(stores: Stores, memories: Sequence[Memory], enabled: list[str]) -> Iterator[ReviewItem]:
    histories = MemoryHistories(memories)
    kinds = [name for name in enabled if name in rules.SENSITIVE]
    for memory in memories:
        for detector, found in histories.find_sensitive(stores, memory, kinds).items():
            yield build_item(Kind.SENSITIVE, [memory], found, detector=detector)
        yield from (build_item(name, [memory]) for name in rules.find_unfit(memory, enabled))
        if Kind.FEEDBACK in enabled and histories.get_complaint(memory):
            yield build_item(Kind.FEEDBACK, [memory])


def _find_pair_items(stores: Stores, fresh: Sequence[Memory], others: Sequence[Memory]) -> Iterator[ReviewItem]:
    groups = defaultdict(list)
    for memory in {memory.handle: memory for memory in (*others, *fresh)}.values():
        if memory.text and not memory.expired and memory.is_current and memory.memory_class not in EVENT_CLASSES:
            owners = () if memory.subject else (compose(memory.agent_id or ""), compose(memory.run_id or ""))
            groups[memory.app_id, memory.namespace, bool(memory.user_id), *owners].append(memory)
    fresh_handles = {memory.handle for memory in fresh}
    for memories in (group for group in groups.values() if len(group) > 1):
        memories.sort(key=age_order)
        vectors = stores.read_vectors(memories)
        facts = [pairs.ComparedText(memory.wording, vectors.get(memory.key)) for memory in memories]
        fresh_indexes = (index for index, memory in enumerate(memories) if memory.handle in fresh_handles)
        for kind, older, newer in pairs.find_pairs(facts, fresh_indexes):
            pair = [memories[older], memories[newer]]
            # If staff called one of them untrue, and not the other, they do not say the same.
            if kind == Kind.DUPLICATE and len(retractions.find_restated(pair)) == 1:
                continue
            # A dismissal stands when the two change places.
            if not ReviewItem.objects.filter(key=hash_finding(kind, pair[::-1]), dismissed=True).exists():
                yield build_item(kind, pair)


def build_item(kind: str, memories: list[Memory], found: Iterable[str] = (), detector: str = "") -> ReviewItem:
    first, *second = memories
    return ReviewItem(
        key=hash_finding(kind, memories, found),
        kind=kind,
        detector=detector,
        project_id=first.project_id,
        app_id=first.app_id or "",
        person=directory.get_subject_digest(first) or "",
        handle=first.handle,
        other=second[0].handle if second else "",
    )


def find_cross_person_pairs(items: Iterable[ReviewItem], memories: Iterable[Memory]) -> list[ReviewItem]:
    """Return those of the items that pair one person's memory with another's."""
    owners = {memory.handle: directory.get_subject_digest(memory) or "" for memory in memories}
    pair_items = [item for item in items if item.kind in PAIRS and item.handle in owners and item.other in owners]
    mixed = [item for item in pair_items if owners[item.handle] != owners[item.other]]
    mains = _get_main_pks({owners[handle] for item in mixed for handle in item.handles})
    return [item for item in mixed if mains[owners[item.handle]] != mains[owners[item.other]]]


def separate_people(digests: Sequence[str]) -> None:
    """Cut every tie between ids that were one person until now. Call it in the transaction that unlinks them."""
    mains = _get_main_pks(digests)
    items = ReviewItem.objects.filter(person__in=digests)
    pair_items = list(items.filter(kind__in=PAIRS))
    owners = _get_owners(item.other for item in pair_items)
    # A memory that only ever reached Mem0 directly has no known owner here. The next scan raises a true pair again.
    for pks in chunks(item.pk for item in pair_items if mains[item.person] != mains.get(owners[item.other])):
        ReviewItem.objects.filter(pk__in=pks).delete()
    # A withheld write stays for its own person to be decided, and no longer shows or ends the other's retraction.
    for item in items.exclude(retraction=None).select_related("retraction"):
        if item.retraction and mains[item.person] != mains.get(item.retraction.person):
            ReviewItem.objects.filter(pk=item.pk).update(retraction=None, handle="")
    for row in Retraction.objects.filter(person__in=digests):
        if row.copies:
            owners = _get_owners(row.copies)
            main = mains[row.person]
            own = {handle: fate for handle, fate in row.copies.items() if mains.get(owners[handle]) == main}
            Retraction.objects.filter(pk=row.pk).update(copies=own)


def _get_main_pks(digests: Collection[str]) -> dict[str, int | str]:
    """Map each id's digest to the key of its person's main id. An unknown id maps to itself."""
    mains: dict[str, int | str] = {digest: digest for digest in digests}
    for chunk in chunks(digests):
        mains.update(Person.objects.filter(digest__in=chunk).values_list("digest", Coalesce("alias_of", "pk")))
    return mains


def _get_owners(handles: Iterable[str]) -> defaultdict[str, str]:
    owners: defaultdict[str, str] = defaultdict(str)
    for chunk in chunks(handles):
        owners.update(Revision.objects.filter(handle__in=chunk).order_by("pk").values_list("handle", "person"))
    return owners
