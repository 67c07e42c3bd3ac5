import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
from django.contrib.sessions.models import Session
from django.db import OperationalError, connection
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from memadmin.backends.local.models import StoredMemory
from memadmin.core.access import COMMAND
from memadmin.core.logs import TextFormatter
from memadmin.memories.models import PeopleScan
from memadmin.site.backup.ledger import application
from memadmin.site.models import TaskSchedule
from memadmin.site.periodic_tasks import PERIODIC_TASKS, TICK_SECONDS, PeriodicTask
from memadmin.site.scheduler import Scheduler, measure_backlog
from memadmin.tenants.signin.passwords import mail_reset
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.worker import run_queued

FREQUENT = {name for name, task in PERIODIC_TASKS.items() if not task.has_stored_schedule}
AT_START = {name for name, task in PERIODIC_TASKS.items() if task.at_start}


def tick(scheduler):
    """Return the tasks that a worker would do now."""
    return {name for name in scheduler.list_due() if scheduler.claim(name)}


@pytest.fixture
def scheduler(db, time_machine):
    """A worker's scheduler, at a stopped clock at which every task has just run."""
    time_machine.move_to("2025-06-01T00:00:00Z", tick=False)
    scheduler = Scheduler()
    assert tick(scheduler) == set(PERIODIC_TASKS)
    return scheduler


def test_a_task_runs_again_only_when_it_is_due(scheduler, time_machine):
    assert tick(scheduler) == set()
    time_machine.shift(timedelta(minutes=1))
    done = tick(scheduler)
    assert {"resume_stalled", "settle_pending"} <= done
    assert "purge_due" not in done


def test_frequent_tasks_are_scheduled_with_no_query(scheduler, time_machine, django_assert_num_queries):
    time_machine.shift(timedelta(seconds=59))
    with django_assert_num_queries(0):
        assert tick(scheduler) == FREQUENT


def test_a_restart_repeats_only_the_frequent_tasks_and_those_that_a_stop_leaves_work_for(scheduler):
    assert tick(Scheduler()) == FREQUENT | AT_START


def test_restarts_do_not_put_off_a_daily_task(scheduler, time_machine):
    time_machine.shift(timedelta(hours=23))
    restarted = Scheduler()
    assert "prune_invitations" not in tick(restarted)
    time_machine.shift(timedelta(hours=1))
    assert "prune_invitations" in tick(restarted)


def test_a_start_up_task_runs_once_even_if_the_database_was_away_at_first(scheduler, time_machine, monkeypatch):
    def fail(*args):
        raise OperationalError

    restarted = Scheduler()
    with monkeypatch.context() as outage:
        outage.setattr(TaskSchedule.objects, "filter", fail)
        restarted.run("drop_unfinished_restore")
    ticks = []
    for _ in range(3):
        ticks.append("drop_unfinished_restore" in tick(restarted))
        time_machine.shift(timedelta(seconds=TICK_SECONDS))
    assert ticks == [False, True, False]


def test_a_clock_that_is_put_back_stalls_no_task(scheduler, time_machine):
    time_machine.shift(-timedelta(days=365))
    assert tick(scheduler) == set(PERIODIC_TASKS)
    assert tick(scheduler) == set()


def test_every_task_is_due_after_a_restore(scheduler):
    application.apply_ledgers(COMMAND, [])
    assert tick(Scheduler()) == set(PERIODIC_TASKS)


def test_workers_that_find_a_task_due_together_do_it_once(transactional_db, monkeypatch):
    runs, together = [], threading.Barrier(4)
    monkeypatch.setitem(PERIODIC_TASKS, "purge_due", replace(PERIODIC_TASKS["purge_due"], work=partial(runs.append, 1)))

    def work():
        with closing(connection):
            together.wait()
            Scheduler().run("purge_due")

    with ThreadPoolExecutor(4) as pool:
        for worker in [pool.submit(work) for _ in range(4)]:
            worker.result()
    assert runs == [1]


def test_the_backlog_counts_queued_jobs_and_overdue_tasks(scheduler, time_machine, app):
    assert measure_backlog() == (0, None)
    queued_at = timezone.now()
    PeopleScan.objects.create(tenant=app).start()
    assert measure_backlog() == (1, queued_at)
    time_machine.shift(timedelta(days=1))
    assert measure_backlog() == (1 + len(PERIODIC_TASKS.keys() - FREQUENT), queued_at)


def test_what_earlier_releases_queued_still_runs(scheduler, app):
    def queue(path, *args):
        stored = DBTaskResult.objects.filter(pk=mail_reset.enqueue(0).id)
        stored.update(task_path=path, args_kwargs={"args": args, "kwargs": {}})

    scan = PeopleScan.objects.create(tenant=app, state="running")
    queue("memadmin.core.jobs.run_job", "memories.PeopleScan", scan.pk)
    queue("memadmin.site.server.chores.run_chore", "clear_sessions")
    queue("memadmin.site.server.chores.run_chore", "rescan_people")
    queue("memadmin.site.periodic_tasks.run_periodic_task", "purge_due")
    mail = mail_reset.enqueue(0)

    run_data_migration("site", "0003_periodic_task_path", "rename_queued_tasks")
    run_data_migration("site", "0007_job_queue", "hand_over_queued_tasks")

    assert str(DBTaskResult.objects.get().pk) == mail.id
    assert tick(Scheduler()) == FREQUENT | AT_START | {"clear_sessions", "purge_due"}
    Scheduler().run("resume_stalled")
    run_queued()
    assert (PeopleScan.objects.get().state, DBTaskResult.objects.count()) == ("done", 0)


def test_a_failed_periodic_task_neither_raises_nor_logs_its_message(db, monkeypatch, caplog):
    def fail():
        raise ValueError("Likes " + "tea")

    monkeypatch.setitem(PERIODIC_TASKS, "failing", PeriodicTask(fail, timedelta(0)))
    Scheduler().run("failing")
    logged = TextFormatter().format(caplog.records[-1])
    assert "The periodic task failing failed" in logged
    assert "Likes tea" not in logged


@pytest.mark.parametrize(("is_stopped", "left"), [(False, []), (True, [0, 5])])
def test_a_task_in_parts_goes_on_until_nothing_is_left_or_the_worker_stops(db, monkeypatch, is_stopped, left):
    parts = [0, 5, 5]
    monkeypatch.setitem(PERIODIC_TASKS, "long", PeriodicTask(parts.pop, timedelta(0), in_parts=True))
    scheduler = Scheduler()
    if is_stopped:
        scheduler.stop()
    scheduler.run("long")
    assert parts == left


def test_missing_vectors_are_filled(app, request):
    MemoryFactory(tenant=app)
    request.getfixturevalue("model")
    Scheduler().run("fill_vectors")
    assert not StoredMemory.objects.filter(vector=None).exists()


def test_old_sessions_are_cleared(db):
    now = timezone.now()
    Session.objects.bulk_create([Session("old", "", now - timedelta(1)), Session("live", "", now + timedelta(1))])
    Scheduler().run("clear_sessions")
    assert [session.pk for session in Session.objects.all()] == ["live"]
