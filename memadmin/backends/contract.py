"""Defines what the service layer asks of a store of memories."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto
from operator import attrgetter
from typing import Any, Protocol, TypedDict

from memadmin.backends.filters import EVERYTHING, Field, Filter, Not, equals
from memadmin.backends.memory import STATE_FIELDS, Memory

# The score that a good match reaches and unrelated text does not. Mem0's CLI sends it as its threshold.
RELEVANT_SCORE = 0.3


@dataclass(frozen=True)
class Scope:
    """A whole project, only some of its apps, or all of it except some apps."""

    project_id: int
    apps: frozenset[str] | None = None
    without: frozenset[str] = frozenset()  # Only where `apps` is None.

    def contains(self, project_id: int, app_id: str | None) -> bool:
        in_apps = app_id not in self.without if self.apps is None else app_id in self.apps
        return project_id == self.project_id and in_apps

    @property
    def app_filter(self) -> Filter:
        """The filter that picks this scope's memories from those of its project."""
        if self.apps is not None:
            return equals(Field.APP_ID, *sorted(self.apps))
        return Not(equals(Field.APP_ID, *sorted(self.without))) if self.without else EVERYTHING


class AddOptions(TypedDict, total=False):
    """These guide Mem0 as it extracts facts from messages. They have Mem0 Platform's names, and JSON values."""

    includes: str
    excludes: str
    custom_instructions: str
    agent_custom_instructions: str
    custom_categories: list[dict[str, str]]
    structured_data_schema: dict[str, Any]
    prompt_profile_id: str
    temporal_reasoning: bool
    timezone: str
    observation_datetime: str
    observation_date: str


class SearchOptions(TypedDict, total=False):
    """These guide the ranking. A trace keeps them, so none may contain free text."""

    rerank: bool
    keyword_search: bool
    filter_memories: bool
    reference_date: str | float


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do. Services and pages ask this, and never which backend it is."""

    title: str
    remote: bool = False  # It makes its own ids, cannot share our transactions, and others may write to it too.
    extracts: bool = False  # It can extract facts from a conversation.
    extracts_for_apps: bool = False
    listing_cap: int | None = None  # The most memories that one person, agent or run can be listed with.
    reads_media: bool = False  # It can extract facts from a message's image or document.
    supersedes: bool = False  # It replaces outdated facts by itself, as it extracts.
    takes_feedback: bool = False
    keeps_entities: bool = False  # It lists a user even after their last memory has gone.
    add_options: frozenset[str] = frozenset()  # The `AddOptions` that it applies. It refuses the others.
    search_options: frozenset[str] = frozenset()  # The `SearchOptions` that it applies.


@dataclass(frozen=True)
class Account:
    """The ids by which Mem0 knows the organisation and project that a key belongs to."""

    org_id: str = ""
    project_id: str = ""


@dataclass(frozen=True)
class Page:
    memories: list[Memory]
    cursors: list[str]  # For each memory, the cursor that continues the listing after it.
    more: bool


@dataclass(frozen=True)
class Count:
    value: int
    exact: bool = True  # False when a backend's cap was hit, and there may be more.


@dataclass(frozen=True)
class Search:
    text: str
    limit: int
    threshold: float = 0.0
    after: tuple[float, str] | None = None  # The score and tiebreak of the last hit already seen.
    typing: bool = False  # Whether staff are typing it. The last word may be unfinished, and only matches may show.
    exact: bool = False  # Whether every memory must be scored, however many there are.
    options: SearchOptions = field(default_factory=SearchOptions)


@dataclass(frozen=True)
class Parts:
    """The parts of a score in the local store. `docs/search.md` says how they are combined."""

    meaning: float
    words: float
    context: float  # The best match among the same person's memories of the same day.
    time: float  # How well it fits the time that the query asks about, if any.


def make_tiebreak(created_at: datetime, handle: str) -> str:
    """Return what orders hits of equal score: the newest first, and then by handle."""
    remaining = (datetime.max.replace(tzinfo=UTC) - created_at) // timedelta(microseconds=1)
    return f"{remaining:018}.{handle}"


class Lift(StrEnum):
    """Why a hit has a better place than its own match earns."""

    REPLACEMENT = "It replaced another hit."
    NEWER = "It is newer than another hit on the same subject."
    RERANKED = "The reranker put it here."


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: float
    parts: Parts | None = None
    lift: Lift | None = None

    @property
    def tiebreak(self) -> str:
        return make_tiebreak(self.memory.created_at, self.memory.handle)


def get_rank_key(hit: Hit) -> tuple[float, str]:
    """Return the key that sorts hits best first."""
    return -hit.score, hit.tiebreak


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]  # Best first; of equal scores, the newest. Reranked hits keep Mem0's order.
    total: Count  # How many reach the threshold. Not exact if only the likeliest were scored.


@dataclass(frozen=True)
class Group:
    """The memories of one app that share a field's value."""

    project_id: int
    app_id: str | None
    value: str
    count: int
    first: datetime
    last: datetime


class By(StrEnum):
    DAY = auto()  # The day of its creation, in UTC.
    CLASS = auto()
    CATEGORY = auto()


@dataclass(frozen=True)
class Share:
    """How many of one app's memories have a day, a class or a category."""

    app_id: str | None
    by: By
    value: str  # Blank for no class.
    count: int
    example: Memory | None = None  # For a category: one that has it.


@dataclass(frozen=True)
class HistoryEntry:
    """A change, as the backend itself recorded it."""

    event: str  # ADD, UPDATE or DELETE.
    at: datetime | None
    old_text: str | None
    new_text: str | None


@dataclass(frozen=True)
class Add:
    memory: Memory
    once: bool = False  # Whether the same text in the same scope counts as already there.


@dataclass(frozen=True)
class Replace:
    memory: Memory  # As it was read.
    after: Memory

    def keep_state(self, after: Memory, current: Memory) -> Memory:
        """Return `after` as it is to be stored. An edit must not undo a supersession that came since it was read."""
        if any(getattr(self.after, name) != getattr(self.memory, name) for name in STATE_FIELDS):
            return after
        return replace(after, lifecycle_state=current.lifecycle_state, replaced_by=current.replaced_by)


@dataclass(frozen=True)
class Remove:
    memory: Memory


Change = Add | Replace | Remove


def check_changes(scopes: Sequence[Scope], changes: Sequence[Change]) -> None:
    """Refuse a change that lies outside the scopes, or that would move a memory."""
    get_address = attrgetter("project_id", "app_id", "namespace", "id")
    for change in changes:
        if not any(scope.contains(change.memory.project_id, change.memory.app_id) for scope in scopes):
            raise ValueError("A change lies outside this store's scopes.")
        if isinstance(change, Replace) and get_address(change.after) != get_address(change.memory):
            raise ValueError("A replacement cannot move a memory.")


class Status(StrEnum):
    DONE = auto()
    PENDING = auto()  # A remote backend took a removal, but still shows the memory.
    EXISTS = auto()  # An add found its id, or its text, already there.
    RENEWED = auto()  # An add found its text already there, and gave that memory what was new.
    WITHHELD = auto()  # Kept for review, and never sent to the backend.
    STALE = auto()  # The memory changed or went after it was read.


@dataclass(frozen=True)
class Outcome:
    status: Status
    memory: Memory  # As it is now or, once removed, as it last was.
    before: Memory | None = None  # What a replacement replaced.
    unapplied: tuple[str, ...] = ()  # For a repeated add: a code for each part that was left out.


class TextMatcher(Protocol):
    """Looks for some terms in what people wrote."""

    def may_be_in(self, text: str) -> bool:
        """Return quickly whether a term could be in the text. It is never false if `occur_in` is true."""

    def occur_in(self, value: Any) -> bool:
        """Return whether a term is in any text of this JSON value."""


class Hidden(Protocol):
    """The memories in a store's scopes that no read may return. It is false if there are none."""

    def __bool__(self) -> bool: ...

    def includes(self, memory: Memory) -> bool: ...

    def narrow_filter(self, where: Filter) -> Filter:
        """Return the filter without the hidden memories of the local store."""


class Backend(Protocol):
    """A store, opened on some scopes. Nothing outside them can be read or written through it."""

    scopes: Sequence[Scope]
    capabilities: Capabilities
    cut_short: bool  # Whether a read for a page has hit a cap. Any other read that does so fails.

    def key_for(self, project_id: int, app_id: str | None, namespace: str | None, memory_id: str) -> str:
        """Return the key that a memory with this public id has, or would have."""

    def get(self, keys: Sequence[str]) -> list[Memory]:
        """Return the memories with these keys, in the same order. A missing one is left out."""

    def page(self, where: Filter, *, limit: int, cursor: str = "", offset: int = 0, oldest_first: bool = False) -> Page:
        """Return a page of the matches, ordered by creation time."""

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        """Yield every match, in batches. If some cannot be read, raise after the last batch that can.

        A caller that only counts or scans turns `with_states` off. That spares Mem0 Platform calls, but its superseded
        and merged memories then look current.
        """

    def timeline(self, where: Filter, *, oldest_first: bool = False) -> Iterator[Memory]:
        """Yield every record that matches, ordered by when it was observed and then by id."""

    def keys(self, where: Filter) -> Iterator[tuple[int, str]]:
        """Yield the project and key of every match."""

    def count(self, where: Filter) -> Count: ...

    def search(self, where: Filter, search: Search) -> Ranking: ...

    def groups(self, where: Filter, field: Field) -> list[Group]: ...

    def scan(self, attributes: Sequence[str], matcher: TextMatcher) -> Iterator[Memory]:
        """Read everything, and yield each memory with a term in these attributes. It may yield others too."""

    def vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        """Return, by key, those of the memories' stored vectors that can be compared with each other."""

    def history(self, memory: Memory) -> list[HistoryEntry]:
        """Return the backend's own record of a memory's changes, oldest first, if it keeps one."""

    def stage(self, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
        """Do what is slow and changes nothing. Return the write itself, which yields an outcome for each change."""
