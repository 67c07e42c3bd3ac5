"""The worker's loop, with its real threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.db import OperationalError, connection

from memadmin.core import job_queue, job_turns, jobs
from memadmin.core.access import COMMAND
from memadmin.core.job_dispatcher import JobDispatcher
from memadmin.memories.models import PeopleScan
from memadmin.privacy.erasure.models import Erasure
from memadmin.site import scheduler
from memadmin.site.periodic_tasks import PeriodicTask
from memadmin.site.server import worker
from memadmin.tenants.tree import add_tenant
from tests.live import wait_for

# SQLite's test database is in memory, where a reader fails if another thread writes. `test_serve` covers its file.
pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


@pytest.fixture(autouse=True)
def tasks(settings, monkeypatch):
    """The periodic tasks of a worker with two threads, which pauses a job after every step."""
    settings.JOB_THREADS = 2
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 0)  # So that no thread leaves one open.
    monkeypatch.setattr(job_turns, "TURN_SECONDS", 0)
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(scheduler, "SLOW_SECONDS", 0)
    monkeypatch.setattr(scheduler, "PERIODIC_TASKS", {})
    monkeypatch.setattr(PeopleScan, "one_at_a_time", False)
    return scheduler.PERIODIC_TASKS


@contextmanager
def working(workers=1):
    """Run workers during a block, and yield the event that is set at its end."""
    ended = threading.Event()

    def work():
        with closing(connection):
            worker.work(ended.is_set)

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work) for _ in range(workers)]
        try:
            yield ended
        finally:
            ended.set()
    for future in running:
        future.result()


def start_scans(*orgs):
    tenants = {org: add_tenant(COMMAND, org) for org in set(orgs)}
    for org in orgs:
        PeopleScan.objects.create(tenant=tenants[org]).start()


def have_all_ended():
    return not job_queue.QueuedJob.objects.exists()


def test_more_tenants_than_threads_take_turns_and_a_stop_gives_their_jobs_back(monkeypatch):
    begun = []

    def never_end(scan):
        begun.append(scan.pk)
        yield from range(1, 10**9)

    monkeypatch.setitem(jobs.HANDLERS, PeopleScan, never_end)
    start_scans(*"abcde")
    with working():
        wait_for(lambda: PeopleScan.objects.filter(position__gte=2).count() == 5, "two turns each")
    assert len(begun) == job_queue.select_ready().count() == 5
    assert set(PeopleScan.objects.values_list("state", "attempts", "leased_until")) == {("running", 0, None)}


def test_an_erasure_and_a_periodic_task_run_while_everything_else_hangs(monkeypatch, tasks, app):
    hung, quick = [], threading.Event()

    def hang(job=None):
        hung.append(job)
        ended.wait()
        return []

    monkeypatch.setitem(jobs.HANDLERS, PeopleScan, hang)
    monkeypatch.setitem(jobs.HANDLERS, Erasure, lambda erasure: [])
    with working() as ended:
        start_scans("a", "a", "a", "b")
        tasks.update({f"slow{number}": PeriodicTask(hang, timedelta(seconds=5)) for number in range(3)})
        wait_for(lambda: len(hung) == 5, "every thread to hang")
        tasks.update(quick=PeriodicTask(quick.set, timedelta(seconds=5)))
        Erasure.objects.create(tenant=app).start()
        wait_for(lambda: quick.is_set() and Erasure.objects.get().state == "done", "the urgent work")
        assert sorted(scan.tenant.path for scan in hung if scan) == ["a", "b"]


def test_jobs_that_died_together_are_retried_apart_so_that_one_cannot_fail_the_others(monkeypatch):
    begun, may_end = [], threading.Event()

    def hang(scan):
        begun.append(scan.tenant.path)
        may_end.wait()
        return []

    monkeypatch.setitem(jobs.HANDLERS, PeopleScan, hang)
    start_scans("a", "b", "new")
    PeopleScan.objects.exclude(tenant__path="new").update(attempts=jobs.MAX_ATTEMPTS - 1)
    for scan in PeopleScan.objects.all():
        scan.update_queue()
    dispatcher = JobDispatcher(4)
    dispatcher.dispatch()
    started = [run.entry.owner for run in dispatcher.running.values()]
    may_end.set()
    dispatcher.stop()
    assert started == ["a", "new"]
    with working():
        wait_for(have_all_ended, "the other job")
    assert sorted(begun) == ["a", "b", "new"]


def test_several_workers_do_each_job_once(monkeypatch):
    done = []
    monkeypatch.setitem(jobs.HANDLERS, PeopleScan, lambda scan: done.append(scan.pk) or [1, 2])
    start_scans(*"abc" * 3)
    with working(workers=3):
        wait_for(have_all_ended, "the jobs")
    assert sorted(done) == sorted(PeopleScan.objects.filter(state="done").values_list("pk", flat=True))
    assert len(done) == 9


def test_the_worker_outlasts_an_outage_and_logs_it_once(monkeypatch, caplog):
    list_next, failures = job_queue.list_next, [OperationalError()] * 3

    def fail_at_first(per_owner):
        if failures:
            raise failures.pop()
        return list_next(per_owner)

    monkeypatch.setattr(job_queue, "list_next", fail_at_first)
    monkeypatch.setitem(jobs.HANDLERS, PeopleScan, lambda scan: [])
    start_scans("a")
    with working():
        wait_for(have_all_ended, "the job")
    assert caplog.text.count("waits for the database") == 1
