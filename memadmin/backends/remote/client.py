"""Defines the client that Mem0 Platform and the self-hosted server share, behind their two protocols."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from memadmin.backends.contract import Account, AddOptions, Capabilities, HistoryEntry, Hit, Search
from memadmin.backends.memory import Memory
from memadmin.backends.remote import wire
from memadmin.backends.remote.pushdown import Hints, Lookup
from memadmin.backends.remote.wire import Body
from memadmin.backends.serialization import to_row
from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.outbound import ExternalService
from memadmin.core.secrets import decrypt

MOST_HITS = 1_000
Messages = Sequence[Mapping[str, Any]]  # A `content` is text or, where Mem0 reads media, an object that names a file.


@dataclass(frozen=True)
class ListedBatch:
    """The memories that one call of a listing returned."""

    memories: list[Memory]
    last: bool = False  # Whether the listing is now known to be complete.
    total: int | None = None  # How many Mem0 counts in all, in a listing that goes on page by page.


@dataclass(frozen=True)
class AddReceipt:
    """Mem0's answer to an add. While the add is pending, `event` is the id to poll."""

    added: tuple[str, ...] = ()
    event: str = ""
    failed: bool = False


class Mem0Client(ABC):
    title: ClassVar[str]
    capabilities: ClassVar[Capabilities]
    dialect: ClassVar[wire.Dialect]
    memory_path: ClassVar[str]
    history_path: ClassVar[str]
    history_time: ClassVar[str]
    auth_header: ClassVar[str]
    auth_prefix: ClassVar[str] = ""  # What precedes the key in that header.

    def __init__(self, project_id: int, url: str, encrypted_key: str, *, trusted: bool) -> None:
        self.project_id = project_id
        self._url = url
        self._encrypted_key = encrypted_key
        self._trusted = trusted

    @cached_property
    def service(self) -> ExternalService:
        """Build the HTTP service on first use, so that a key that cannot be read fails only what needs it."""
        header = (self.auth_header, self.auth_prefix + decrypt(self._encrypted_key))
        return ExternalService(self.title, self._url, (header,), self._trusted, project_id=self.project_id)

    @abstractmethod
    def ping(self) -> Account:
        """Prove that the URL and the key work."""

    @abstractmethod
    def list_memories(self, lookups: list[Lookup], hints: Hints, *, hidden: bool = False) -> Iterator[ListedBatch]:
        """Yield every memory that the lookups select, perhaps with extras and repeats. A cap ends it with no `last`.

        `hidden` also looks for what a quick listing can miss, as an export or erasure needs.
        """

    @abstractmethod
    def search(self, lookups: list[Lookup], hints: Hints, search: Search) -> Iterator[list[Hit]]:
        """Yield the best hits of each call that the search takes. Only its text, limit and options are applied."""

    @abstractmethod
    def find_copies(self, memory: Memory) -> list[Memory]:
        """Return the memories that may be copies of this one.

        They include any with its origin or, if it has none, with its text and owners.
        """

    @abstractmethod
    def add(self, memory: Memory, messages: Messages | None = None, options: AddOptions | None = None) -> AddReceipt:
        """Store a memory as it is or, given messages, the facts that Mem0 extracts from them, with its other fields."""

    @abstractmethod
    def update(self, before: Memory, after: Memory) -> None: ...

    def poll_event(self, event_id: str) -> AddReceipt:
        return AddReceipt(failed=True)

    def find_outdated(self, memories: Sequence[Memory]) -> list[Memory]:
        """Return, read afresh, those of these listed memories that Mem0 itself has superseded or merged."""
        return []

    def send_feedback(self, key: str, rating: str | None, reason: str | None) -> None:
        """Rate a memory, or withdraw the rating. Only a client that `takes_feedback` has this."""
        raise NotImplementedError

    def has_memories(self, user_id: str) -> bool:
        """Return whether any memory in the account has this id. Only a client that `keeps_entities` has this."""
        raise NotImplementedError

    def delete_user(self, user_id: str) -> bool:
        """Delete a user's entity, and return whether Mem0 did so. Only a client that `keeps_entities` has this."""
        raise NotImplementedError

    def get(self, key: str) -> Memory | None:
        item = self.ask("GET", self.memory_path.format(key), missing=True) if wire.is_key(key) else None
        if item is None:
            return None
        [memory] = self.parse_memories([item])
        return memory if memory.key == key else None

    def delete(self, key: str) -> None:
        self.ask("DELETE", self.memory_path.format(key), missing=True)

    def history(self, key: str) -> list[HistoryEntry]:
        items = self.read_results(self.ask("GET", self.history_path.format(key), missing=True) or [])
        with self.expect_shape():
            entries = [self._parse_entry(item) for item in items if str(item.get("memory_id") or key).lower() == key]
        # The order is not promised, and a time can be null, but an add comes first and a delete last.
        if entries and (entries[0].event == "DELETE" or entries[-1].event == "ADD"):
            entries.reverse()
        if all(entry.at for entry in entries):
            entries.sort(key=lambda entry: entry.at or 0)
        return sorted(entries, key=lambda entry: {"ADD": 0, "DELETE": 2}.get(entry.event, 1))

    def _parse_entry(self, item: Mapping[str, Any]) -> HistoryEntry:
        at = wire.parse_time(item.get(self.history_time))
        return HistoryEntry(str(item.get("event")), at, item.get("old_memory"), item.get("new_memory"))

    def ask(self, method: str, path: str, *, missing: bool = False, **options: Any) -> Any:
        """Call Mem0 and return the answer's JSON, or None for a 404 if `missing` allows one."""
        response = self.service.call(method, path, **options)
        if response.is_success:
            return self.service.json(response)
        # A proxy's own 404 page says nothing about whether a memory exists.
        if missing and response.status_code == 404 and self.service.json(response) is not None:
            return None
        if response.status_code == 403:
            raise Unavailable(f"{self.title} does not let the stored key do this.", code="backend_key")
        if response.status_code in (404, 405):
            raise self.service.make_garbled_error()
        message = f"{self.title} refused this ({response.status_code}). It may not take one of the ids or values."
        raise Invalid(message, code="backend_refused")

    def parse_memories(self, items: Any) -> list[Memory]:
        with self.expect_shape():
            return [wire.to_memory(self.project_id, item, self.dialect) for item in self.read_results(items)]

    def parse_hits(self, items: Any) -> list[Hit]:
        with self.expect_shape():
            scores = [min(max(self.parse_score(item), 0.0), 1.0) for item in self.read_results(items)]
        return list(map(Hit, self.parse_memories(items), scores))

    def parse_score(self, item: Mapping[str, Any]) -> float:
        return float(item.get("score") or 0)

    def parse_added_keys(self, items: Any) -> tuple[str, ...]:
        with self.expect_shape():
            return tuple(item["id"].lower() for item in self.read_results(items) if item.get("event", "ADD") == "ADD")

    def read_results(self, body: Any) -> list[Any]:
        items = body.get("results") if isinstance(body, dict) else body
        if not isinstance(items, list):
            raise self.service.make_garbled_error()
        return items

    def build_add_body(self, memory: Memory, messages: Messages | None, options: AddOptions | None = None) -> Body:
        """Return the body of an add, or refuse what this Mem0 cannot store or apply. Nothing is sent."""
        refused = sorted((options or {}).keys() - self.capabilities.add_options)
        if refused:
            message = f"{self.title} cannot apply `{refused[0]}`. Leave it out."
            raise Invalid(message, code="unsupported", field=refused[0])
        if not (self.capabilities.reads_media or all(isinstance(turn["content"], str) for turn in messages or ())):
            message = f"{self.title} cannot read images or documents. Describe them in text."
            raise Invalid(message, code="unsupported", field="messages")
        optional = {"metadata": wire.encode_metadata(memory, self.dialect), **to_row(memory, ["expiration_date"])}
        return {
            "messages": messages or [{"role": "user", "content": wire.encode_text(memory)}],
            **wire.encode_owners(memory, self.dialect),
            **({} if messages else {"infer": False}),
            **{name: value for name, value in optional.items() if value},
        }

    @contextmanager
    def expect_shape(self) -> Iterator[None]:
        """Treat an answer of an unexpected shape as a failure, so that it never passes for an empty result."""
        try:
            yield
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise self.service.make_garbled_error() from None
