"""Runs the queue's jobs on threads, a turn at a time."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress

from django import db
from django.apps import apps

from memadmin.core import job_queue, job_turns
from memadmin.core.job_queue import QueuedJob
from memadmin.core.job_turns import Rota, RunningTurn
from memadmin.core.jobs import Job
from memadmin.core.outages import RETRY_SECONDS

logger = logging.getLogger(__name__)

MAX_PAUSED = 50  # For one org in one lane. A paused job keeps its work in memory, so the org's further ones wait.
# A worker that dies costs each of its jobs an attempt. Those that have lost this many take their next turn one at a
# time, so that only the one that kills the worker loses the rest.
SUSPECT_ATTEMPTS = 3


class _JobRun:
    """A job that this worker is about to take, is running, or has paused."""

    def __init__(self, entry: QueuedJob, stopping: threading.Event) -> None:
        self.entry = entry
        self.is_suspect = entry.attempts >= SUSPECT_ATTEMPTS
        self._stopping = stopping
        self._turn_began = 0.0
        self._turns = self._run()

    @property
    def turn_seconds(self) -> float:
        return time.monotonic() - self._turn_began

    def start_turn(self, pool: ThreadPoolExecutor) -> Future[bool]:
        self._turn_began = time.monotonic()
        return pool.submit(self._take_turn)

    def give_back(self) -> None:
        """Put a paused job back in the queue."""
        with suppress(db.Error):  # Then its lease runs out.
            self._turns.close()

    def _take_turn(self) -> bool:
        """Work for one turn, and return whether the job was paused with more to do."""
        try:
            with closing(db.connection):
                return next(self._turns, False)
        except Exception:
            logger.exception("Could not run %s %s", self.entry.model, self.entry.job_id)
            self._stopping.wait(RETRY_SECONDS)  # The queue may offer it again at once.
            return False

    def _run(self) -> Generator[bool, None, None]:
        job = apps.get_model(self.entry.model)._default_manager.filter(pk=self.entry.job_id).first()
        if not job:
            QueuedJob.objects.filter(pk=self.entry.pk).delete()
            return
        with closing(job.run_in_turns(self._should_pause)) as turns:
            for _ in turns:
                yield True

    def _should_pause(self) -> bool:
        return self._stopping.is_set() or self.turn_seconds >= job_turns.TURN_SECONDS


class JobDispatcher:
    """Hands turns to threads. It only reads the database, so no tenant's lock can hold it up."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._rotas = {lane: Rota(threads) for lane in Job.Lane.values}
        self._pool = ThreadPoolExecutor(2 * threads * len(self._rotas), "job")  # Enough for the rotas' spares too.
        self._stopping = threading.Event()
        self._paused: list[_JobRun] = []
        self.running: dict[Future[bool], _JobRun] = {}

    def dispatch(self) -> None:
        """Collect the turns that have ended, and start as many as there is room for."""
        self._collect()
        taken = {run.entry.pk for run in [*self._paused, *self.running.values()]}
        paused = Counter((run.entry.lane, job_turns.get_org(run.entry.owner)) for run in self._paused)
        new = [
            _JobRun(entry, self._stopping)
            for entry in job_queue.list_next(per_owner=self._threads)
            if entry.pk not in taken and paused[entry.lane, job_turns.get_org(entry.owner)] < MAX_PAUSED
        ]
        for lane in self._rotas:
            self._fill_lane(lane, [run for run in [*self._paused, *new] if run.entry.lane == lane])

    def stop(self) -> None:
        """Let each job end its step, and put it back in the queue for the next worker."""
        self._stopping.set()
        while self._paused or self.running:
            self._collect()
            while self._paused:
                self._paused.pop().give_back()
            wait(self.running, return_when=FIRST_COMPLETED)
        self._pool.shutdown()

    def _collect(self) -> None:
        for future in [future for future in self.running if future.done()]:
            run = self.running.pop(future)
            if future.result():
                run.is_suspect = False
                self._paused.append(run)

    def _fill_lane(self, lane: str, waiting: list[_JobRun]) -> None:
        while True:
            if any(run.is_suspect for run in self.running.values()):
                waiting = [run for run in waiting if not run.is_suspect]
            in_lane = [run for run in self.running.values() if run.entry.lane == lane]
            turns = [RunningTurn(run.entry.owner, run.turn_seconds) for run in in_lane]
            owner = self._rotas[lane].choose([run.entry.owner for run in waiting], turns)
            if owner is None:
                return
            chosen = next(run for run in waiting if run.entry.owner == owner)
            waiting.remove(chosen)
            if chosen in self._paused:
                self._paused.remove(chosen)
            self.running[chosen.start_turn(self._pool)] = chosen
