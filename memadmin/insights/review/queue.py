"""Reads the queue: its counts, and its items with the memories that they are about."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Count
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import count_up_to, in_scopes
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Unavailable
from memadmin.core.web.links import is_row_number
from memadmin.core.web.pagination import make_cursor_error, take_page
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import pairs
from memadmin.insights.review import detection, rules
from memadmin.insights.review.detection import MemoryHistories, age_order, hash_finding
from memadmin.insights.review.models import ReviewItem
from memadmin.memories import audit_events
from memadmin.memories.models import Feedback
from memadmin.memories.stores import FLAG_FINDERS, DisplayedMemory, ListingGap, Stores
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person
from memadmin.trail.actions import Action

Kind = ReviewItem.Kind
PAGE_SIZE = 20
MOST_COUNTED = 1_000  # Of each kind, on the queue's page.


@dataclass(frozen=True, repr=False)
class LoadedItem:
    """An item with what it takes to decide it."""

    item: ReviewItem
    memories: list[Memory]  # A pair, older first; or one memory; or the withheld write.
    found: set[str] = field(default_factory=set)
    feedback: Feedback | None = None


class QueuePosition(NamedTuple):
    """Sorts items as the queue lists them. As text, it is a page's cursor."""

    rank: int  # Of its kind's severity. In a queue that is sorted by age, it is 0 for all.
    minus_pk: int

    @classmethod
    def of(cls, kind: str, pk: int, *, by_age: bool) -> Self:
        return cls(0 if by_age else ReviewItem.BY_SEVERITY.index(kind), -pk)

    @classmethod
    def parse(cls, text: str) -> Self:
        rank, _, pk = text.partition("-")
        if not (is_row_number(rank) and is_row_number(pk)):
            raise make_cursor_error()
        return cls(int(rank), -int(pk))

    def __str__(self) -> str:
        return f"{self.rank}-{-self.minus_pk}"


@dataclass(frozen=True, repr=False)
class QueueEntry:
    """An item as this viewer may see it. One that is masked tells only its kind, and whose it is."""

    pk: int
    position: QueuePosition
    kind: Kind
    shown: list[DisplayedMemory]
    loaded: LoadedItem | None
    retraction: Retraction | None
    may_decide: bool
    held: bool

    @property
    def detector(self) -> str:
        return rules.LABELS.get(self.loaded.item.detector, "") if self.loaded else ""

    @property
    def scopes_differ(self) -> bool:
        return len({(row.memory.agent_id, row.memory.run_id) for row in self.shown}) > 1


@dataclass(frozen=True)
class QueuePage:
    entries: list[QueueEntry]
    counts: list[tuple[Kind, Count]]
    next_cursor: str
    gaps: list[ListingGap]

    @property
    def total(self) -> Count:
        return Count(sum(count.value for _, count in self.counts), all(count.exact for _, count in self.counts))


def get_open_items(stores: Stores) -> QuerySet[ReviewItem]:
    return stores.hidden.narrow_rows(ReviewItem.objects.filter(in_scopes(stores.scopes), dismissed=False))


def find_flags(memories: Sequence[Memory]) -> dict[str, list[str]]:
    """Return, by handle, the labels of these memories' open items."""
    flags: dict[str, dict[str, None]] = defaultdict(dict)
    for handles in chunks(memory.handle for memory in memories):
        # The kinds and the dismissals are picked here, since in SQL they would lead SQLite away from the handles.
        for item in ReviewItem.objects.filter(Q(handle__in=handles) | Q(other__in=handles)).defer("snapshot"):
            for handle in () if item.dismissed or item.is_write else item.handles:
                flags[handle][rules.LABELS.get(item.detector) or item.get_kind_display()] = None
    return {handle: list(labels) for handle, labels in flags.items()}


def select_items(stores: Stores, *, kind: str = "", person: str = "") -> QuerySet[ReviewItem]:
    rows = _filter_by_person(get_open_items(stores), person)
    return rows.filter(kind=kind) if kind else rows


def count_items(access: Access, *, kind: str = "", person: str = "") -> Count:
    return count_up_to(select_items(Stores(access), kind=kind, person=person), MOST_COUNTED)


def get_page(access: Access, *, kind: str = "", person: str = "", by_age: bool = False, cursor: str = "") -> QueuePage:
    """Return a page of the open items: the most severe first and the newest among those, or only the newest."""
    stores = Stores(access)
    rows = select_items(stores, person=person)
    after = QueuePosition.parse(cursor) if cursor else QueuePosition(-1, 0)
    items, next_cursor = _take_next(rows, [kind] if kind else Kind.values, after, by_age=by_age)
    loaded_items = []
    gaps = []
    for project_id in {item.project_id for item in items}:
        try:
            loaded_items += load_items(stores, [item for item in items if item.project_id == project_id])
        except Unavailable as failure:
            gaps.append(ListingGap(stores.projects[project_id], str(failure)))
    loaded_items.sort(key=lambda loaded: QueuePosition.of(loaded.item.kind, loaded.item.pk, by_age=by_age))
    memories = [memory for loaded in loaded_items for memory in loaded.memories]
    audit_events.record(stores, Action.MEMORY_LISTED, memories, review=True)
    counts = [(member, count_up_to(rows.filter(kind=member), MOST_COUNTED)) for member in ReviewItem.BY_SEVERITY]
    return QueuePage(list(_build_entries(stores, loaded_items, memories, by_age=by_age)), counts, next_cursor, gaps)


def load_items(stores: Stores, items: Sequence[ReviewItem]) -> list[LoadedItem]:
    handles = (handle for item in items if not item.is_write for handle in item.handles)
    return validate_items(stores, items, stores.get_many(handles))


def validate_items(stores: Stores, items: Sequence[ReviewItem], memories: Sequence[Memory]) -> list[LoadedItem]:
    """Return the items with their memories, and drop from the queue those whose memories have changed or gone since."""
    by_handle = {memory.handle: memory for memory in memories}
    histories = MemoryHistories(memories)
    unlinked = detection.find_cross_person_pairs(items, memories)
    loaded = {item.pk: _validate_item(stores, item, by_handle, histories) for item in items if item not in unlinked}
    # These are dismissed and not deleted. Mem0's listings do not tell its own states, so a scan would raise them again.
    replaced = {memory.handle for memory in memories if not memory.is_current and not stores.is_local([memory])}
    resolved = [item.pk for item in items if item.kind in detection.PAIRS and not replaced.isdisjoint(item.handles)]
    outdated = [item.pk for item in items if not loaded.get(item.pk)]
    if resolved or outdated:
        with locked():
            # Showing the queue waits for no write. An item that one has locked is validated again the next time.
            stale = ReviewItem.objects.filter(pk__in=[*resolved, *outdated]).select_for_update(skip_locked=True)
            rows = ReviewItem.objects.filter(pk__in=list(stale.values_list("pk", flat=True)))
            rows.filter(pk__in=resolved).update(dismissed=True)
            rows.filter(dismissed=False).delete()
    return list(filter(None, loaded.values()))


def _filter_by_person(rows: QuerySet[ReviewItem], digest: str) -> QuerySet[ReviewItem]:
    """Narrow items to a person's, if any. It goes by key, or SQLite would read all of the tenant's items."""
    if not digest:
        return rows
    own_items = ReviewItem.objects.filter(person__in=directory.select_digests(Person.objects.filter(digest=digest)))
    return rows.filter(pk__in=own_items.values("pk"))


def _take_next(
    rows: QuerySet[ReviewItem], kinds: list[str], after: QueuePosition, *, by_age: bool
) -> tuple[list[ReviewItem], str]:
    """Return a page and the next cursor. An index gives each kind in order, so a long queue is not sorted."""
    positions = []
    for kind in kinds:
        rank = QueuePosition.of(kind, 0, by_age=by_age).rank
        if rank >= after.rank:
            of_kind = rows.filter(kind=kind, pk__lt=-after.minus_pk) if rank == after.rank else rows.filter(kind=kind)
            latest = of_kind.order_by("-pk").values_list("pk", flat=True)[: PAGE_SIZE + 1]
            positions += [QueuePosition(rank, -pk) for pk in latest]
    page, next_cursor = take_page(sorted(positions), size=PAGE_SIZE)
    items = ReviewItem.objects.filter(pk__in=[-position.minus_pk for position in page])
    return list(items.select_related("retraction")), next_cursor


def _validate_item(
    stores: Stores, item: ReviewItem, by_handle: dict[str, Memory], histories: MemoryHistories
) -> LoadedItem | None:
    if item.is_write:
        return LoadedItem(item, [item.withheld_memory])
    if not all(handle in by_handle for handle in item.handles):
        return None
    memories = [by_handle[handle] for handle in item.handles]
    if item.other and not all(memory.is_current for memory in memories):
        return None  # One has been superseded or merged, which resolves the pair.
    if memories != sorted(memories, key=age_order):
        return None  # The older one has been repeated. The pair is raised anew, the other way round.
    if item.kind == Kind.DUPLICATE and not pairs.may_be_duplicates(*(pairs.ComparedText(m.wording) for m in memories)):
        return None  # It was raised by an earlier version's looser rules.
    feedback = histories.get_complaint(memories[0]) if item.kind == Kind.FEEDBACK else None
    if item.kind == Kind.FEEDBACK and not feedback:
        return None
    found: set[str] = set()
    if item.kind == Kind.SENSITIVE:
        found = histories.find_sensitive(stores, memories[0], [item.detector]).get(item.detector, set())
    return LoadedItem(item, memories, found, feedback) if hash_finding(item.kind, memories, found) == item.key else None


def _build_entries(
    stores: Stores, loaded_items: list[LoadedItem], memories: list[Memory], *, by_age: bool
) -> Iterator[QueueEntry]:
    all_shown = iter(stores.show(memories))
    free = set(map(directory.get_subject_digest, legal_holds.exclude_held(memories)))
    for loaded in loaded_items:
        shown = [next(all_shown) for _ in loaded.memories]
        masked = any(row.masked for row in shown)
        yield QueueEntry(
            pk=loaded.item.pk,
            position=QueuePosition.of(loaded.item.kind, loaded.item.pk, by_age=by_age),
            kind=Kind(loaded.item.kind),
            shown=shown,
            loaded=None if masked else loaded,
            retraction=None if masked else loaded.item.retraction,
            may_decide=not masked and stores.access.allows(Permission.WRITE, shown[0].home.parts),
            held=directory.get_subject_digest(loaded.memories[0]) not in free,
        )


FLAG_FINDERS.append(find_flags)
