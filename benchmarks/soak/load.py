"""The work that goes on during a trial, and the check afterwards that none of it was lost."""

import json
import random
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from django.core.files.base import ContentFile
from django.db.models import QuerySet

from memadmin.backends.local.models import Sketch, StoredMemory
from memadmin.core.jobs import Job, list_job_models
from memadmin.memories.models import Revision
from memadmin.memories.read import search
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload
from memadmin.memories.write import bulk
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import get_access
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

ADD, SEARCH = "/v3/memories/add/", "/v3/memories/search/"
WORDS = "likes avoids visits tea coffee trains Lisbon Osaka mornings jazz hiking lentils chess sister".split()  # noqa: SIM905
MEMORIES_EACH = 40  # A search of a person who kept growing would need ever more memory, and hide a leak.


def make_text() -> str:
    return " ".join([*random.sample(WORDS, 5), uuid.uuid4().hex[:8]])


class Clients(ABC):
    """Threads that work for the length of a block, and count the answers that they get."""

    def __init__(self) -> None:
        self.answers: Counter[str] = Counter()

    @contextmanager
    def working(self, clients: int) -> Iterator[Counter[str]]:
        self.answers, stop = Counter(), threading.Event()
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(self._work, stop) for _ in range(clients)]
            try:
                yield self.answers
            finally:
                stop.set()
        for each in running:
            each.result()

    @abstractmethod
    def _work(self, stop: threading.Event) -> None: ...

    def _call(self, client: httpx.Client, method: str, path: str, body: object) -> dict | None:
        try:
            response = client.request(method, path, json=body)
        except httpx.TransportError:
            self.answers["no answer"] += 1
        else:
            self.answers["ok" if response.is_success else f"{response.status_code} {response.json()['code']}"] += 1
            if response.is_success:
                return response.json()
        time.sleep(0.2)
        return None


class Agents(Clients):
    """Clients that add, change, delete and search, and remember what they were told had been stored."""

    def __init__(self, url: str, key: str) -> None:
        super().__init__()
        self.url, self.key = url, key
        self.acknowledged = 0
        # What each memory may now say: one text, or two if a change went unanswered. None is deleted.
        self.possible: dict[str, set[str | None]] = {}

    def client(self) -> httpx.Client:
        headers = {"Authorization": f"Token {self.key}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def _work(self, stop: threading.Event) -> None:
        dice, person, mine = random.Random(), uuid.uuid4().hex, []
        with self.client() as client:
            while not stop.is_set():
                if len(mine) == MEMORIES_EACH:
                    person, mine = uuid.uuid4().hex, []
                text, roll = make_text(), dice.random()
                if roll < 0.3:
                    self._call(client, "POST", SEARCH, {"query": text, "user_id": person})
                elif roll < 0.8 or not mine:
                    if answer := self._call(client, "POST", ADD, {"messages": text, "user_id": person}):
                        mine.append(answer["results"][0]["id"])
                        self._stored(mine[-1], text)
                elif roll < 0.93:
                    self._change(client, "PUT", dice.choice(mine), text)
                else:
                    self._change(client, "DELETE", mine.pop(dice.randrange(len(mine))), None)

    def _change(self, client: httpx.Client, method: str, memory_id: str, text: str | None) -> None:
        self.possible[memory_id].add(text)
        if self._call(client, method, f"/v1/memories/{memory_id}/", text and {"text": text}):
            self._stored(memory_id, text)

    def _stored(self, memory_id: str, text: str | None) -> None:
        self.possible[memory_id] = {text}
        self.acknowledged += 1


class Desk:
    """Staff, who take each new person through an import, a bulk tag, a bulk delete and, for some, an erasure."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant, self.staff = tenant, Staff.objects.get()
        self.access = get_access(self.staff)
        self.cases: list[Iterator[None]] = []
        self.ended = 0

    def take_on(self, size: int) -> None:
        self.cases.append(self._case(uuid.uuid4().hex, size))

    def attend(self) -> bool:
        """Take each case as far as it can go now. True when none is left."""
        going = [case for case in self.cases if next(case, True) is None]
        self.ended, self.cases = self.ended + len(self.cases) - len(going), going
        return not going

    def _case(self, person: str, size: int) -> Iterator[None]:
        theirs = StoredMemory.objects.filter(project_id=self.tenant.project.pk, user_id=person)
        lines = (json.dumps({"memory": f"{WORDS[n % 14]} {n}", "user_id": person}) for n in range(size))
        upload = uploads.receive_file(
            self.access, self.staff, self.tenant, ContentFile("\n".join(lines).encode(), "a.jsonl")
        )
        yield from _until_done(upload)
        uploads.confirm(self.access, Upload.objects.get(pk=upload.pk), skip_bad=False)
        yield from _until_done(upload)
        assert theirs.count() == size, "An import lost or doubled rows."
        tagging = bulk.create_draft(self.access, self.staff, "tag", search.SearchQuery(person=person))
        bulk.start_batch(self.access, tagging, tag="seen")
        yield from _until_done(tagging)
        assert all(tags == ["seen"] for tags in theirs.values_list("tags", flat=True)), "A bulk tag missed rows."
        deleting = bulk.create_draft(self.access, self.staff, "delete", tagging.handles[: size // 2])
        bulk.start_batch(self.access, deleting)
        yield from _until_done(deleting)
        assert theirs.count() == size - size // 2, "A bulk delete missed rows."
        erasure = jobs.erase_people(self.access, self.tenant, list(Person.objects.filter(user_id=person)))
        yield from _until_done(erasure)
        while not (erasure.receipt and erasure.receipt.verified):
            yield
        assert not theirs.exists(), "An erasure left rows."


def _until_done(job: Job) -> Iterator[None]:
    while job.refresh_from_db() or job.state != Job.State.DONE:
        assert job.state != Job.State.FAILED, f"{type(job).__name__} failed: {job.error}"
        yield


def await_jobs(desks: Sequence[Desk], *, may_fail_with: Sequence[str] = ()) -> None:
    """Wait for every case and job to end. A job may fail only with an error that has one of these words."""

    def list_jobs(state: Job.State) -> list[Job]:
        return [job for model in list_job_models() for job in model._default_manager.filter(state=state)]

    deadline = time.monotonic() + 900
    while [desk for desk in desks if not desk.attend()] or list_jobs(Job.State.RUNNING):
        assert time.monotonic() < deadline, "A job did not finish."
        time.sleep(0.3)
    for job in list_jobs(Job.State.FAILED):
        assert any(word in job.error for word in may_fail_with), f"{type(job).__name__} failed: {job.error}"


def count_events(events: QuerySet[Event]) -> Counter[tuple[str, str]]:
    """Count how often each memory, by its handle, had each action done to it."""
    done = events.filter(outcome=Event.Outcome.DONE).values_list("memories", "action")
    return Counter((handle, action) for handles, action in done for handle in handles)


def check_nothing_is_lost(*groups: Agents) -> None:
    stored = dict(StoredMemory.objects.values_list("public_id", "text"))
    possible = {memory_id: texts for agents in groups for memory_id, texts in agents.possible.items()}
    lost = [memory_id for memory_id, texts in possible.items() if stored.get(memory_id) not in texts]
    assert not lost, f"{len(lost)} acknowledged writes were lost."
    assert Sketch.objects.count() == len(stored), "A memory is missing from the search indexes."
    revisions = Counter(Revision.objects.values_list("handle", "action"))
    events = count_events(Event.objects.all())
    # A further redaction that finds its terms only in a memory's history has an event, and makes no revision.
    for change in revisions:
        if change[1] == Action.MEMORY_REDACTED:
            events[change] = min(events[change], revisions[change])
    unmatched = {change: (times, events[change]) for change, times in revisions.items() if events[change] != times}
    assert not unmatched, f"These changes have different numbers of revisions and events: {unmatched}"
    handles = {f"{project}.{key}" for project, key in StoredMemory.objects.values_list("project_id", "key")}
    assert handles <= {handle for handle, _ in revisions}, "A memory has no revision."
