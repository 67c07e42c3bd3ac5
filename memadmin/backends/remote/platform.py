"""Speaks to the hosted Mem0 Platform, as its official 2.x Python client does."""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any
from urllib.parse import quote

from django.conf import settings

from memadmin.backends.contract import Capabilities, Hit
from memadmin.backends.filters import CURRENT, NOT_MERGED, Condition, Field, Filter, Op
from memadmin.backends.memory import Memory
from memadmin.backends.options import AddOptions, SearchOptions
from memadmin.backends.remote import wire, writing
from memadmin.backends.remote.client import Account, Client, Fetched, Messages, Receipt
from memadmin.backends.remote.leads import Lead, respell
from memadmin.core.errors import Unavailable
from memadmin.core.times import EPOCH, to_iso
from memadmin.core.unicode import list_spellings

PAGE_SIZE = 200
PASSES = 3
_IDS = ("user_id", "agent_id", "app_id", "run_id")


class Platform(Client):
    title = "Mem0 Platform"
    default_url = "https://api.mem0.ai"
    capabilities = Capabilities(
        title,
        remote=True,
        keeps_ids=False,
        keeps_duplicates=False,
        extracts=True,
        extracts_for_apps=True,
        reads_media=True,
        takes_feedback=True,
        add_options=AddOptions.__optional_keys__,
        search_options=SearchOptions.__optional_keys__,
    )
    dialect = wire.Dialect(has_apps=True, has_categories=True, keeps_times=True)
    memory_path, history_path, history_time = "/v1/memories/{}/", "/v1/memories/{}/history/", "created_at"

    def auth_header(self, key: str) -> tuple[str, str]:
        return "Authorization", f"Token {key}"

    def ping(self) -> Account:
        answer = self.ask("GET", "/v1/ping/")
        with self.expecting():
            return Account(str(answer["org_id"] or ""), str(answer["project_id"] or ""))

    def listing(self, leads: list[Lead], hints: Sequence[Filter], *, hidden: bool = False) -> Iterator[Fetched]:
        body = {"filters": _filters(leads, hints, listing=True), **_visibility(hints)}
        # Pages are numbered, so a delete between two of them makes one memory slip past. Then it is all read again.
        setbacks, fewest = 0, math.inf
        while setbacks < PASSES:
            for fetched in self._pages(body):
                yield fetched
            if fetched.last:
                return
            # A caller that deletes as it reads makes many slip past, but each pass leaves fewer.
            total = fetched.total or 0
            setbacks, fewest = setbacks + (total > fewest * 0.9 - 1), min(fewest, total)

    def _pages(self, body: dict[str, Any]) -> Iterator[Fetched]:
        keys: set[str] = set()
        totals: list[int] = []
        for number in count(1):
            params = {"page": number, "page_size": PAGE_SIZE}
            answer = self.ask("POST", "/v3/memories/", params=params, body=body, missing=number > 1)
            if answer is None and totals:
                return
            memories, known = self.memories(answer), len(keys)
            keys.update(memory.key for memory in memories)
            with self.expecting():
                totals.append(int(answer["count"]))
                ended = not answer.get("next") or len(keys) == known
            yield Fetched(memories, ended and totals == sorted(totals) and len(keys) >= totals[0], totals[-1])
            if ended:
                return

    def search(
        self, leads: list[Lead], hints: Sequence[Filter], text: str, limit: int, options: SearchOptions
    ) -> Iterator[list[Hit]]:
        body = {"query": text, "filters": _filters(leads, hints), "top_k": limit, "threshold": 0, **_visibility(hints)}
        yield self.hits(self.ask("POST", "/v3/memories/search/", body={**options, **body}))

    def like(self, memory: Memory) -> list[Memory]:
        lead = wire.owners_of(memory, self.dialect) | ({wire.ID: memory.origin} if memory.origin else {})
        text = memory.wording.strip()
        by_text = not memory.origin and len(list_spellings(text)) == 1
        hints = [Condition(Field.TEXT, Op.CONTAINS, text[:200])] if by_text else []
        return [each for fetched in self.listing(respell(lead), hints, hidden=True) for each in fetched.memories]

    def add(self, memory: Memory, messages: Messages | None = None, options: AddOptions | None = None) -> Receipt:
        body = {**(options or {}), **self.add_body(memory, messages, options)}
        if messages and memory.user_id:
            # Given both ids, Mem0 gives each fact only its speaker's, and the agent's would be served to everyone.
            body.pop("agent_id", None)
        if memory.origin or wire.is_backdated(memory):
            body["timestamp"] = _seconds(memory.created_at)
        if memory.immutable:
            body["immutable"] = True
        answer = self.ask("POST", "/v3/memories/add/", body=body, safe=False)
        return self._receipt(answer)

    def event(self, event_id: str) -> Receipt:
        answer = self.ask("GET", f"/v1/event/{quote(event_id, safe='')}/", missing=True)
        return self._receipt(answer, event_id) if answer else Receipt(event=event_id)

    def update(self, before: Memory, after: Memory) -> None:
        body: dict[str, Any] = {"text": wire.text_of(after)}
        was, metadata = (wire.metadata_of(each, self.dialect) for each in (before, after))
        if metadata != was:
            body["metadata"] = metadata  # The whole of it, since Mem0 does not say whether it replaces or merges.
        if after.expiration_date != before.expiration_date:
            body["expiration_date"] = after.expiration_date and str(after.expiration_date)
        if after.created_at != before.created_at:
            body["timestamp"] = _seconds(after.created_at)
        self.ask("PUT", self.memory_path.format(before.key), body=body, missing=True)

    def send_feedback(self, key: str, rating: str | None, reason: str | None) -> None:
        self.ask("POST", "/v1/feedback/", body={"memory_id": key, "feedback": rating, "feedback_reason": reason})

    def has_memories(self, user_id: str) -> bool:
        """Return whether any memory in the account has this id, in whichever app, shown or not."""
        if user_id == "*":  # Mem0 takes it for everybody.
            return True
        fetched = next(self.listing([{"user_id": user_id}], (), hidden=True))
        return bool(fetched.memories or fetched.total or not fetched.last)

    def delete_user(self, user_id: str) -> bool:
        """Delete an entity, with every memory that has its id, and return whether Mem0 did so."""
        if user_id in ("*", ".", ".."):  # In a path, these would name something else.
            return False
        answer = self.ask("DELETE", f"/v2/entities/user/{quote(user_id, safe='')}/", missing=True)
        with self.expecting():
            event_id = (answer or {}).get("event_id")
        try:
            return not event_id or self._outcome(str(event_id)) == "SUCCEEDED"
        except Unavailable as failure:
            failure.in_doubt = True  # The delete itself was taken.
            raise

    def _outcome(self, event_id: str) -> str:
        """Wait for an event to end, for as long as one call may take."""
        deadline = time.monotonic() + settings.OUTBOUND_SECONDS
        while time.monotonic() < deadline:
            answer = self.ask("GET", f"/v1/event/{quote(event_id, safe='')}/", missing=True)
            with self.expecting():
                if answer and answer["status"] in ("SUCCEEDED", "FAILED"):
                    return answer["status"]
            time.sleep(writing.POLL_SECONDS)
        raise Unavailable(f"{self.title} has not confirmed the delete yet.", code="unconfirmed", status=504)

    def _receipt(self, answer: Any, event_id: str = "") -> Receipt:
        with self.expecting():
            if answer["status"] in ("PENDING", "RUNNING"):
                return Receipt(event=event_id or str(answer["event_id"]))
            return Receipt(self.added(answer.get("results") or []), failed=answer["status"] == "FAILED")


def _seconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(seconds=1)


def _visibility(hints: Sequence[Filter]) -> dict[str, bool]:
    """Return the flags that show all that may match. Not every answer gives a memory's state, so Mem0 is told."""
    if CURRENT in hints:
        return {"show_expired": True, "latest_only": True}
    if NOT_MERGED in hints:
        return {"show_expired": True}
    return {"show_expired": True, "include_merged": True}


def _filters(leads: list[Lead], hints: Sequence[Filter], *, listing: bool = False) -> dict[str, Any]:
    """Only forms that Mem0 documents. It drops an OR that stands beside an AND, so each group has its own object."""
    parts = [_group("OR", [_group("AND", _conditions(lead)) for lead in leads])]
    for hint in hints:
        if not isinstance(hint, Condition):
            continue
        if hint.field is Field.CREATED_AT and hint.op is Op.LTE and hint.value.year < 9999:
            parts.append({"created_at": {"lte": to_iso(hint.value + timedelta(seconds=1))}})
        elif hint.field is Field.CREATED_AT and hint.op is Op.GTE:
            parts.append({"created_at": {"gte": to_iso(hint.value.replace(microsecond=0))}})
        elif hint.field is Field.TEXT and hint.op in (Op.CONTAINS, Op.ICONTAINS) and listing:  # Search answers 500.
            parts.append({"keywords": {hint.op.value: hint.value}})
        elif hint.field is Field.METADATA and hint.op is Op.IN and _is_one_text(hint.value):
            parts.append({"metadata": {hint.name: hint.value[0]}})
    return _group("AND", parts)


def _conditions(lead: Lead) -> list[dict[str, Any]]:
    ids: list[dict[str, Any]] = [{name: lead[name]} for name in _IDS if name in lead]
    marks = [{"metadata": {name: lead[name]}} for name in (wire.SUBJECT, wire.ID) if name in lead]
    return (ids or [{"OR": [{name: "*"} for name in _IDS]}]) + marks


def _group(operator: str, items: list[dict[str, Any]]) -> dict[str, Any]:
    return items[0] if len(items) == 1 else {operator: items}


def _is_one_text(values: tuple[Any, ...]) -> bool:
    return bool(values) and isinstance(values[0], str) and values[0] != "*" and values.count(values[0]) == len(values)
