"""Runs the detectors over memories, and brings the queue into line with what they find."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.db.chunks import chunks
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose
from memadmin.insights.corrections import retractions
from memadmin.insights.detectors import pairs, sensitive
from memadmin.insights.review import rules, unlinks
from memadmin.insights.review.models import Item
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.stores import Stores
from memadmin.people import directory, suppression

Kind = Item.Kind

EVENT_CLASSES = ("episodic", "working")  # Records of what happened, which may well happen twice.


@dataclass(frozen=True, repr=False)
class MemoryHistories:
    """What memadmin keeps beside some memories, read in two queries."""

    states: dict[str, list[tuple[datetime, dict[str, Any]]]]
    feedback: dict[str, Feedback]

    @classmethod
    def of(cls, memories: Iterable[Memory]) -> "MemoryHistories":
        past = cls(defaultdict(list), {})
        for handles in chunks(memory.handle for memory in memories):
            for handle, at, before in Revision.objects.filter(handle__in=handles).values_list("handle", "at", "before"):
                past.states[handle] += [(at, before)] if before else []
            negative = Feedback.objects.filter(handle__in=handles).exclude(rating=Feedback.Rating.POSITIVE)
            past.feedback.update((row.handle, row) for row in negative)
        return past

    def complaint(self, memory: Memory) -> Feedback | None:
        """Negative feedback on its present wording."""
        reworded = (at for at, before in self.states[memory.handle] if before.keys() & {"memory", "content"})
        row = self.feedback.get(memory.handle)
        return row if row and all(at < row.at for at in reworded) else None

    def secrets(self, stores: Stores, memory: Memory, kinds: Iterable[str]) -> dict[str, set[str]]:
        """Sensitive data in a memory, or in what it said before."""
        rows = [to_row(memory), *(before for _, before in self.states[memory.handle])]
        return sensitive.find([rules.list_scanned_values(stores.home_of(memory), row) for row in rows], kinds)


def hash_finding(kind: str, memories: Sequence[Memory], found: Iterable[str] = ()) -> str:
    """It changes with the words, so a dismissal covers what was seen and no more."""
    what = sorted(found) or [memory.wording for memory in memories]
    return keyed_hash("review", kind, *(memory.handle for memory in memories), *what)


def age_order(memory: Memory) -> tuple[datetime, str]:
    """Return the key that sorts a pair into the older and the newer."""
    return memory.created_at, memory.key


def examine_memories(stores: Stores, fresh: Sequence[Memory], beside: Sequence[Memory]) -> None:
    """Look at some memories of one person, or of nobody, and compare them with each other and with those beside."""
    if not fresh:
        return
    on = [
        name for name, rule in rules.get_rules(stores.home_of(fresh[0]).project).items() if rule != rules.ReviewRule.OFF
    ]
    found = [
        *_find_single_items(stores, fresh, on),
        *(pair for pair in _find_pair_items(stores, fresh, beside) if pair.kind in on),
    ]
    if found:
        with transaction.atomic():
            # Whoever was erased while the detectors ran must not be left with an item.
            refused = zip(fresh, suppression.refusals(fresh), strict=True)
            gone = {memory.handle for memory, why in refused if why and why.code != suppression.STOPPED}
            strangers = {
                item.key for item in unlinks.find_cross_person_pairs(found, [*fresh, *beside])
            }  # Unlinked meanwhile.
            wanted = (item for item in found if gone.isdisjoint(item.handles) and item.key not in strangers)
            Item.objects.bulk_create(wanted, ignore_conflicts=True)


def _find_single_items(stores: Stores, memories: Sequence[Memory], on: list[str]) -> Iterator[Item]:
    past, kinds = MemoryHistories.of(memories), [name for name in on if name in rules.SENSITIVE]
    for memory in memories:
        for detector, found in past.secrets(stores, memory, kinds).items():
            yield _build_item(Kind.SENSITIVE, [memory], found, detector=detector)
        if Kind.FEEDBACK in on and past.complaint(memory):
            yield _build_item(Kind.FEEDBACK, [memory])


def _find_pair_items(stores: Stores, fresh: Sequence[Memory], beside: Sequence[Memory]) -> Iterator[Item]:
    shelves = defaultdict(list)
    for memory in {each.handle: each for each in (*beside, *fresh)}.values():
        if memory.text and not memory.expired and memory.is_current and memory.memory_class not in EVENT_CLASSES:
            owners = () if memory.subject else (compose(memory.agent_id or ""), compose(memory.run_id or ""))
            shelves[memory.app_id, memory.namespace, bool(memory.user_id), *owners].append(memory)
    new = {memory.handle for memory in fresh}
    for memories in (each for each in shelves.values() if len(each) > 1):
        memories.sort(key=age_order)
        vectors = stores.read_vectors(memories)
        facts = [pairs.Fact(memory.wording, vectors.get(memory.key)) for memory in memories]
        for kind, older, newer in pairs.pairs(facts, (at for at, each in enumerate(memories) if each.handle in new)):
            pair = [memories[older], memories[newer]]
            # If staff called one of them untrue, and not the other, they do not say the same.
            if kind == Kind.DUPLICATE and len(retractions.restated(pair)) == 1:
                continue
            # A dismissal stands when the two change places.
            if not Item.objects.filter(key=hash_finding(kind, pair[::-1]), dismissed=True).exists():
                yield _build_item(kind, pair)


def _build_item(kind: str, memories: list[Memory], found: Iterable[str] = (), detector: str = "") -> Item:
    first, *second = memories
    return Item(
        key=hash_finding(kind, memories, found),
        kind=kind,
        detector=detector,
        project_id=first.project_id,
        app_id=first.app_id or "",
        person=directory.digest_of(first) or "",
        handle=first.handle,
        other=second[0].handle if second else "",
    )
