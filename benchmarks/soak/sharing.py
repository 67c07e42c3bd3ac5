"""Agents of several tenants, who all work on the same few people and so contend for every lock."""

import random
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks.soak.load import ADD, SEARCH, Clients, count_events, make_text
from memadmin.agents.keys.api_keys import get_key_access, issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.backends.memory import derive_key
from memadmin.core.access import COMMAND
from memadmin.people.models import person_digest
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

PEOPLE = ("ana", "bob", "eve", "tg:7")
REVIEWABLE = ("Likes green tea", "Lives in Lisbon", "Lives in Osaka", "Pays with the card 4242 4242 4242 4242")


@dataclass(frozen=True)
class Place:
    """A project and an `app_id`, which need not be a registered app's."""

    project_id: int
    app_id: str | None

    def get_digest(self, user_id: str) -> str:
        return person_digest(self.project_id, self.app_id, user_id)

    def get_handle(self, memory_id: str) -> str:
        return f"{self.project_id}.{derive_key(self.project_id, self.app_id, None, memory_id)}"


@dataclass(frozen=True)
class Caller:
    """Keys of an app, or of a project, with the place that their calls name."""

    tenant: Tenant
    place: Place
    counted_key: str  # Each of its calls changes one memory at most, so its answers tell which events must exist.
    other_key: str


def make_caller(tenant: Tenant, app_id: str | None) -> Caller:
    counted_key, other_key = (issue_key(COMMAND, tenant, agent=agent) for agent in ("counted", "other"))
    return Caller(tenant, Place(tenant.project.pk, app_id), counted_key, other_key)


class SharingAgents(Clients):
    """Clients that pick a server, a key and a person afresh for each call."""

    def __init__(self, urls: Sequence[str], callers: Sequence[Caller]) -> None:
        super().__init__()
        self.urls, self.callers = urls, callers
        self.memory_ids: dict[Place, list[str]] = defaultdict(list)
        self.changes: list[tuple[str, str]] = []  # The handle and action of each one that was acknowledged.

    def check_events(self) -> None:
        actors = [get_key_access(find_key(caller.counted_key)).actor.ref for caller in self.callers]
        events, changes = count_events(Event.objects.filter(actor__in=actors)), Counter(self.changes)
        assert not changes - events, f"Acknowledged changes have no event: {changes - events}"
        assert not events - changes, f"Events tell of changes that were not acknowledged: {events - changes}"

    def _work(self, stop: threading.Event) -> None:
        acts = [self._add, self._edit, self._delete, self._search, self._do_something_else]
        with httpx.Client(timeout=120, trust_env=False) as client:
            while not stop.is_set():
                [act] = random.choices(acts, weights=[8, 3, 2, 4, 3])
                caller = random.choice(self.callers)
                client.base_url = random.choice(self.urls)
                client.headers["Authorization"] = f"Token {caller.counted_key}"
                act(client, caller)

    def _add(self, client: httpx.Client, caller: Caller) -> None:
        answer = self._call(client, "POST", ADD, {"messages": make_text(), **_pick_person(caller)})
        for result in answer["results"] if answer else []:
            self.memory_ids[caller.place].append(result["id"])
            self.changes.append((caller.place.get_handle(result["id"]), Action.MEMORY_ADDED))

    def _edit(self, client: httpx.Client, caller: Caller) -> None:
        self._change(client, caller, "PUT", {"text": make_text()}, Action.MEMORY_UPDATED)

    def _delete(self, client: httpx.Client, caller: Caller) -> None:
        self._change(client, caller, "DELETE", None, Action.MEMORY_DELETED)

    def _change(self, client: httpx.Client, caller: Caller, method: str, body: object, action: Action) -> None:
        memory_id = self._pick_memory(caller)
        if self._call(client, method, f"/v1/memories/{memory_id}/", body):
            self.changes.append((caller.place.get_handle(memory_id), action))

    def _search(self, client: httpx.Client, caller: Caller) -> None:
        filters = random.choice([_pick_person(caller), {"user_id": random.choice(PEOPLE)}, {"user_id": "*"}])
        self._call(client, "POST", SEARCH, {"query": make_text(), "filters": filters})

    def _do_something_else(self, client: httpx.Client, caller: Caller) -> None:
        """Give the review queue work, or make one of the rarer calls."""
        client.headers["Authorization"] = f"Token {caller.other_key}"
        person = _pick_person(caller)
        reviewable = {"messages": random.choice(REVIEWABLE), "run_id": uuid.uuid4().hex, **person}
        # A project's key may change the memories of several apps in one call.
        neighbours = [other for other in self.callers if other.tenant == caller.tenant]
        batch = [{"memory_id": self._pick_memory(other), "text": make_text()} for other in neighbours]
        calls = [
            *[("POST", ADD, reviewable)] * 4,
            ("POST", "/v1/feedback/", {"memory_id": self._pick_memory(caller), "feedback": "NEGATIVE"}),
            ("PUT", "/v1/batch/", {"memories": random.sample(batch, len(batch))}),
            ("PUT", f"/agent/v1/people/{person['user_id']}", {"name": make_text()}),
            ("DELETE", f"/v1/memories/?user_id={person['user_id']}", None),
        ]
        self._call(client, *random.choice(calls))

    def _pick_memory(self, caller: Caller) -> str:
        return random.choice(self.memory_ids[caller.place][-4:] or [str(uuid.uuid4())])


def _pick_person(caller: Caller) -> dict[str, Any]:
    app = {"app_id": caller.place.app_id} if caller.place.app_id else {}
    return {"user_id": random.choice(PEOPLE), **app}
