"""Calls the hosted Mem0 Platform, as its official 2.x Python client does."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Any
from urllib.parse import quote

from django.conf import settings

from memadmin.backends.contract import Account, AddOptions, Capabilities, Hit, Search, SearchOptions
from memadmin.backends.filters import CURRENT, Condition, Field, Op
from memadmin.backends.memory import Memory
from memadmin.backends.remote import wire, writes
from memadmin.backends.remote.client import AddReceipt, ListedBatch, Mem0Client, Messages
from memadmin.backends.remote.platform_filters import ANY_OWNER, OWNER_FIELDS, build_query, has_owner, match_owners
from memadmin.backends.remote.pushdown import Hints, Lookup, spell_lookup
from memadmin.backends.remote.wire import Body
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.times import EPOCH
from memadmin.core.unicode import compose, list_spellings

PAGE_SIZE = 200
PASSES = 3
IDS_PER_CALL = 1_000
METADATA_CHARACTERS = 2_000  # Mem0 does not document this limit. Its users report it.


class PlatformClient(Mem0Client):
    title = "Mem0 Platform"
    capabilities = Capabilities(
        title,
        remote=True,
        extracts=True,
        extracts_for_apps=True,
        reads_media=True,
        supersedes=True,
        takes_feedback=True,
        keeps_entities=True,
        add_options=AddOptions.__optional_keys__,
        search_options=SearchOptions.__optional_keys__,
    )
    dialect = wire.Dialect(has_apps=True, has_categories=True, keeps_times=True)
    memory_path = "/v1/memories/{}/"
    history_path = "/v1/memories/{}/history/"
    history_time = "created_at"
    auth_header = "Authorization"
    auth_prefix = "Token "

    def ping(self) -> Account:
        answer = self.ask("GET", "/v1/ping/")
        with self.expect_shape():
            return Account(str(answer["org_id"] or ""), str(answer["project_id"] or ""))

    def list_memories(self, lookups: list[Lookup], hints: Hints, *, hidden: bool = False) -> Iterator[ListedBatch]:
        query = build_query(lookups, hints, ANY_OWNER, listing=True)
        if all(map(has_owner, lookups)):
            yield from self._read_all(query)
            return
        # A page about one person can take the wildcards on trust. An erasure, or an empty answer, cannot.
        mixed = any(map(has_owner, lookups))
        trusted = mixed and not hidden
        try:
            for batch in self._read_all(query):
                trusted = trusted or (bool(batch.memories) and not mixed)
                if batch.last and not (trusted or self._wildcards_match()):
                    break
                yield batch
            else:
                return
        except Invalid:  # Mem0 does not document the way in which wildcards are used here, so it may refuse it.
            pass
        yield from self._list_by_entity(lookups, hints)

    def _wildcards_match(self) -> bool:
        """Return whether wildcards find any memory at all. If not, the project is empty or Mem0 ignores them."""
        query = build_query([{}], (), ANY_OWNER, listing=True)
        answer = self.ask("POST", "/v3/memories/", params={"page": 1, "page_size": 1}, body=query)
        return bool(self.read_results(answer))

    def _list_by_entity(self, lookups: list[Lookup], hints: Hints) -> Iterator[ListedBatch]:
        for query in self._build_entity_queries(lookups, hints, listing=True):
            for batch in self._read_all(query):
                yield ListedBatch(batch.memories)
            if not batch.last:
                return
        yield ListedBatch([], last=True)

    def _build_entity_queries(self, lookups: list[Lookup], hints: Hints, *, listing: bool) -> Iterator[Body]:
        """Yield queries that cover the lookups with no wildcard, by naming every user, agent, app and run."""
        named = [lookup for lookup in lookups if has_owner(lookup)]
        if named:
            yield build_query(named, hints, {}, listing=listing)
        unnamed = [lookup for lookup in lookups if not has_owner(lookup)]
        # One query names all four kinds of id, or a memory would be listed once for each that it has.
        for owners in chunks(sorted(self._read_entities()), IDS_PER_CALL):
            yield build_query(unnamed, hints, match_owners(owners), listing=listing)

    def _read_entities(self) -> set[tuple[str, str]]:
        """Return the ids that Mem0 knows, each after the name of its field."""
        owners: set[tuple[str, str]] = set()
        seen: set[str] = set()
        for number in count(1):
            answer = self.ask("GET", "/v1/entities/", params={"page": number, "page_size": PAGE_SIZE})
            known = len(seen)
            with self.expect_shape():
                for entity in self.read_results(answer):
                    seen.add(f"{entity['type']}/{entity['name']}")
                    field = f"{entity['type']}_id"
                    if field not in OWNER_FIELDS:
                        raise self.service.make_garbled_error()
                    if entity["name"] != "*":
                        owners.add((field, str(entity["name"])))
                total = int(answer["count"])
            if not answer.get("next") or len(seen) == known:
                break
        if len(seen) < total:
            message = f"{self.title} did not list all of its users, so the result would be incomplete. Try again."
            raise Unavailable(message, code="incomplete")
        return owners

    def _read_all(self, body: Body) -> Iterator[ListedBatch]:
        # Pages are numbered, so a delete between two of them makes one memory slip past. Then it is all read again.
        setbacks = 0
        fewest = math.inf
        while setbacks < PASSES:
            for batch in self._read_pages(body):
                yield batch
            if batch.last:
                return
            # A caller that deletes as it reads makes many slip past, but each pass leaves fewer.
            total = batch.total or 0
            if total > fewest * 0.9 - 1:
                setbacks += 1
            fewest = min(fewest, total)

    def _read_pages(self, body: Body) -> Iterator[ListedBatch]:
        keys: set[str] = set()
        totals: list[int] = []
        for number in count(1):
            params = {"page": number, "page_size": PAGE_SIZE}
            answer = self.ask("POST", "/v3/memories/", params=params, body=body, missing=number > 1)
            if answer is None and totals:
                return
            memories = self.parse_memories(answer)
            known = len(keys)
            keys.update(memory.key for memory in memories)
            with self.expect_shape():
                totals.append(int(answer["count"]))
                ended = not answer.get("next") or len(keys) == known
            is_complete = ended and totals == sorted(totals) and len(keys) >= totals[0]
            yield ListedBatch(memories, last=is_complete, total=totals[-1])
            if ended:
                return

    def search(self, lookups: list[Lookup], hints: Hints, search: Search) -> Iterator[list[Hit]]:
        def run(query: Body) -> list[Hit]:
            body = {**search.options, "query": search.text, "top_k": search.limit, "threshold": 0, **query}
            return self.parse_hits(self.ask("POST", "/v3/memories/search/", body=body))

        query = build_query(lookups, hints, ANY_OWNER, listing=False)
        if all(map(has_owner, lookups)):
            yield run(query)
            return
        with suppress(Invalid):  # As in a listing, Mem0 may refuse the wildcards, or ignore them.
            hits = run(query)
            if hits or self._wildcards_match():
                yield hits
                return
        yield from map(run, self._build_entity_queries(lookups, hints, listing=False))

    def find_outdated(self, memories: Sequence[Memory]) -> list[Memory]:
        """Return those of these memories that Mem0 has superseded or merged.

        Only a read by id gives a memory's state, so one listing of the current ones shows which to read.
        """
        suspects: list[str] = []
        for chunk in chunks(memories, PAGE_SIZE):
            keys = [memory.key for memory in chunk]
            current: set[str] = set()
            if len(keys) > 1:
                owners = match_owners(next(iter(wire.encode_owners(memory, self.dialect).items())) for memory in chunk)
                query = build_query([{}], [CURRENT], {"AND": [owners, {"memory_ids": keys}]}, listing=True)
                current = {memory.key for batch in self._read_pages(query) for memory in batch.memories}
            suspects += [key for key in keys if key not in current]
        return [memory for memory in map(self.get, suspects) if memory and not memory.is_current]

    def find_copies(self, memory: Memory) -> list[Memory]:
        lookup = wire.encode_owners(memory, self.dialect) | ({wire.ID: memory.origin} if memory.origin else {})
        text = memory.wording.strip()
        by_text = not memory.origin and len(list_spellings(text)) == 1
        hints = [Condition(Field.TEXT, Op.CONTAINS, text[:200])] if by_text else []
        batches = self.list_memories(spell_lookup(lookup), hints, hidden=True)
        listed = [candidate for batch in batches for candidate in batch.memories]
        if memory.origin:
            return listed
        # A repeat of a fact that Mem0 has since superseded must not pass for one that is remembered.
        duplicates = [candidate for candidate in listed if compose(candidate.wording.strip()) == compose(text)]
        outdated = {candidate.key: candidate for candidate in self.find_outdated(duplicates)}
        return [outdated.get(candidate.key, candidate) for candidate in listed]

    def add(self, memory: Memory, messages: Messages | None = None, options: AddOptions | None = None) -> AddReceipt:
        body = {**(options or {}), **self.build_add_body(memory, messages, options)}
        if messages and memory.user_id:
            # Given both ids, Mem0 gives each fact only its speaker's, and the agent's would be served to everyone.
            body.pop("agent_id", None)
        if memory.origin or wire.is_backdated(memory):
            body["timestamp"] = _to_seconds(memory.created_at)
        if memory.immutable:
            body["immutable"] = True
        with self._explain_metadata_limit(body):
            answer = self.ask("POST", "/v3/memories/add/", body=body, safe=False)
        return self._parse_receipt(answer)

    def poll_event(self, event_id: str) -> AddReceipt:
        answer = self.ask("GET", f"/v1/event/{quote(event_id, safe='')}/", missing=True)
        return self._parse_receipt(answer, event_id) if answer else AddReceipt(event=event_id)

    def update(self, before: Memory, after: Memory) -> None:
        body = wire.encode_update(before, after)
        metadata = wire.encode_metadata(after, self.dialect)
        if metadata != wire.encode_metadata(before, self.dialect):
            body["metadata"] = metadata  # The whole of it, since Mem0 does not say whether it replaces or merges.
        if after.created_at != before.created_at:
            body["timestamp"] = _to_seconds(after.created_at)
        with self._explain_metadata_limit(body):
            self.ask("PUT", self.memory_path.format(before.key), body=body, missing=True)

    @contextmanager
    def _explain_metadata_limit(self, body: Body) -> Iterator[None]:
        """Give the cause if a write with long metadata is refused. Mem0 decides, since its limit may differ."""
        try:
            yield
        except Invalid as refusal:
            if refusal.code != "backend_refused" or len(json.dumps(body.get("metadata"))) <= METADATA_CHARACTERS:
                raise
            message = (
                f"{self.title} refused this: it takes about {METADATA_CHARACTERS:,} characters of metadata. Categories "
                "count too, and so do a record's content, tags and embedding. Shorten them, or use another backend."
            )
            raise Invalid(message, code="metadata_too_large", field="metadata") from None

    def send_feedback(self, key: str, rating: str | None, reason: str | None) -> None:
        self.ask("POST", "/v1/feedback/", body={"memory_id": key, "feedback": rating, "feedback_reason": reason})

    def has_memories(self, user_id: str) -> bool:
        """Return whether any memory in the account has this id, in whichever app, shown or not."""
        if user_id == "*":  # Mem0 takes it for everybody.
            return True
        batch = next(self.list_memories([{"user_id": user_id}], (), hidden=True))
        return bool(batch.memories or batch.total or not batch.last)

    def delete_user(self, user_id: str) -> bool:
        """Delete an entity, with every memory that has its id, and return whether Mem0 did so."""
        if user_id in ("*", ".", ".."):  # In a path, these would name something else.
            return False
        answer = self.ask("DELETE", f"/v2/entities/user/{quote(user_id, safe='')}/", missing=True)
        with self.expect_shape():
            event_id = (answer or {}).get("event_id")
        with writes.mark_failures(in_doubt=True):  # The delete itself was taken.
            return not event_id or self._wait_for_success(str(event_id))

    def _wait_for_success(self, event_id: str) -> bool:
        """Wait for an event to end, for as long as one call may take, and return whether it succeeded."""
        deadline = time.monotonic() + settings.OUTBOUND_SECONDS
        while time.monotonic() < deadline:
            answer = self.ask("GET", f"/v1/event/{quote(event_id, safe='')}/", missing=True)
            with self.expect_shape():
                if answer and answer["status"] in ("SUCCEEDED", "FAILED"):
                    return answer["status"] == "SUCCEEDED"
            time.sleep(writes.POLL_SECONDS)
        raise Unavailable(f"{self.title} has not confirmed the delete yet.", code="unconfirmed", status=504)

    def _parse_receipt(self, answer: Any, event_id: str = "") -> AddReceipt:
        with self.expect_shape():
            if answer["status"] in ("PENDING", "RUNNING"):
                return AddReceipt(event=event_id or str(answer["event_id"]))
            return AddReceipt(self.parse_added_keys(answer.get("results") or []), failed=answer["status"] == "FAILED")


def _to_seconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(seconds=1)
