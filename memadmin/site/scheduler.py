"""Runs the periodic tasks side by side, each when it is due, and never one twice at once on any machine."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta

from django.db import close_old_connections
from django.db.models import Count, Min
from django.db.models.functions import Coalesce
from django.utils import timezone

from memadmin.core import job_queue
from memadmin.core.db.locking import locked
from memadmin.core.db.locks import exclusive_lock
from memadmin.site.models import TaskSchedule
from memadmin.site.periodic_tasks import PERIODIC_TASKS, TICK_SECONDS

logger = logging.getLogger(__name__)

THREADS = 8
QUICK_THREADS = 2  # Only slow tasks open more threads than these, since each keeps a connection.
SLOW_SECONDS = 1

_PROCESS_STARTED_AT = timezone.now()


class Scheduler:
    """Remembers when each task is due, so it asks the database only then."""

    def __init__(self) -> None:
        self._due_times: dict[str, datetime] = {}
        self._awaiting_start = {name for name, task in PERIODIC_TASKS.items() if task.at_start}
        self._pool = ThreadPoolExecutor(THREADS, "periodic")
        self._stopping = threading.Event()
        self.running: dict[Future[None], tuple[str, float]] = {}  # Each task's name, and when it began.

    def dispatch(self) -> None:
        """Start the tasks that are due, as far as there is room."""
        self.running = {future: run for future, run in self.running.items() if not future.done()}
        names = {name for name, _ in self.running.values()}
        quick = sum(time.monotonic() - began < SLOW_SECONDS for _, began in self.running.values())
        room = min(QUICK_THREADS - quick, THREADS - len(names))
        for name in [name for name in self.list_due() if name not in names][:room]:
            self.running[self._pool.submit(self._run_on_thread, name)] = name, time.monotonic()

    def stop(self) -> None:
        """Have each task end after the part that it is doing. This does not wait for them."""
        self._stopping.set()
        self._pool.shutdown(wait=False)

    def list_due(self) -> list[str]:
        """Return the tasks that may be due, the longest waiting first."""
        due_times = self._due_times.copy()
        unseen = [name for name in PERIODIC_TASKS if name not in due_times]
        return unseen + [
            name for name in sorted(due_times, key=due_times.__getitem__) if _is_due(name, due_times[name])
        ]

    def run(self, name: str) -> None:
        """Do a task, unless it is not due after all or another worker is doing it."""
        task = PERIODIC_TASKS[name]
        self._due_times[name] = timezone.now() + timedelta(seconds=TICK_SECONDS)  # In case it cannot be claimed.
        try:
            with exclusive_lock(f"periodic_tasks/{name}", wait=False) as acquired:
                has_more = acquired and self.claim(name)
                while has_more:
                    has_more = bool(task.work()) and task.in_parts and not self._stopping.is_set()
        except Exception:
            logger.exception("The periodic task %s failed", name)

    def claim(self, name: str) -> bool:
        """Return whether a task is due, and note when it is next. The caller holds the task's lock."""
        task = PERIODIC_TASKS[name]
        next_due_at = timezone.now() + task.every
        if task.has_stored_schedule:
            stored = TaskSchedule.objects.filter(name=name).first()
            if stored and not _is_due(name, stored.due_at) and name not in self._awaiting_start:
                self._due_times[name] = stored.due_at
                return False
            with locked():
                TaskSchedule(name=name, due_at=next_due_at).save()
        self._due_times[name] = next_due_at
        self._awaiting_start.discard(name)
        return True

    def _run_on_thread(self, name: str) -> None:
        close_old_connections()  # Before and after, as Django does around a request.
        self.run(name)
        close_old_connections()


def measure_backlog() -> tuple[int, datetime | None]:
    """Return how many jobs and periodic tasks wait for a worker, and since when the first of them has."""
    jobs = job_queue.select_ready().aggregate(count=Count("pk"), since=Min(Coalesce("leased_until", "queued_at")))
    stored = dict(TaskSchedule.objects.values_list("name", "due_at"))
    # A task that has never run is due, so the wait also grows where no worker was ever started.
    names = [name for name, task in PERIODIC_TASKS.items() if task.has_stored_schedule]
    due_times = [stored.get(name, _PROCESS_STARTED_AT) for name in names]
    overdue = [due_at for due_at in due_times if due_at <= timezone.now()]
    return jobs["count"] + len(overdue), min(filter(None, [jobs["since"], *overdue]), default=None)


def _is_due(name: str, due_at: datetime) -> bool:
    """A time that is more than one interval away means that the clock has been put back."""
    now = timezone.now()
    return not now < due_at <= now + max(PERIODIC_TASKS[name].every, timedelta(seconds=TICK_SECONDS))
