import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.contrib.sessions.models import Session
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from memadmin.backends.local.models import StoredMemory
from memadmin.core.access import COMMAND
from memadmin.core.jobs import run_job
from memadmin.core.logs import TextFormatter
from memadmin.site import periodic_tasks
from memadmin.site.backup.ledger import application
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration


def waiting_periodic_tasks():
    return [row.args_kwargs["args"][0] for row in DBTaskResult.objects.ready()]


def tick(**options):
    """Return the tasks that one tick queues, and take them off the queue as a worker would."""
    periodic_tasks.enqueue_due(**options)
    queued = set(waiting_periodic_tasks())
    DBTaskResult.objects.all().delete()
    return queued


@pytest.fixture
def clock(db, time_machine):
    """A stopped clock, at which every task has just run."""
    time_machine.move_to("2025-06-01T00:00:00Z", tick=False)
    assert tick() == set(PERIODIC_TASKS)
    return time_machine


def test_tasks_do_not_pile_up_while_the_worker_is_busy(clock):
    for _ in range(3):
        clock.shift(timedelta(days=1))
        periodic_tasks.enqueue_due()
    assert sorted(waiting_periodic_tasks()) == sorted(PERIODIC_TASKS)


def test_a_task_is_queued_again_only_when_it_is_due(clock):
    assert tick() == set()
    clock.shift(PERIODIC_TASKS["resume_stalled"].every)
    queued = tick()
    assert {"resume_stalled", "settle_pending"} <= queued
    assert not {"fill_vectors", "purge_due"} & queued


def test_a_restart_repeats_only_the_tasks_that_a_stop_leaves_work_for(clock):
    assert tick(starting=True) == {"resume_stalled", "fill_vectors", "drop_unfinished_restore"}


def test_restarts_do_not_put_off_a_daily_task(clock):
    clock.shift(timedelta(hours=23))
    assert "prune_invitations" not in tick(starting=True)
    clock.shift(timedelta(hours=1))
    assert "prune_invitations" in tick(starting=True)


def test_start_up_tasks_are_queued_once_even_if_the_first_tick_fails(clock, monkeypatch):
    enqueue, ticks = periodic_tasks.enqueue, []

    def fail(name):
        raise OperationalError

    def sleep(seconds):
        ticks.append("drop_unfinished_restore" in waiting_periodic_tasks())
        DBTaskResult.objects.all().delete()
        monkeypatch.setattr(periodic_tasks, "enqueue", enqueue)
        if len(ticks) == 3:
            raise SystemExit

    monkeypatch.setattr(periodic_tasks, "enqueue", fail)
    monkeypatch.setattr(periodic_tasks, "close_old_connections", lambda: None)
    monkeypatch.setattr(periodic_tasks, "time", SimpleNamespace(sleep=sleep))
    with pytest.raises(SystemExit):
        periodic_tasks.run_scheduler()
    assert ticks == [False, True, False]


def test_a_clock_that_is_put_back_stalls_no_task(clock):
    clock.shift(-timedelta(days=365))
    assert tick() == set(PERIODIC_TASKS)
    assert tick() == set()


def test_every_task_is_due_after_a_restore(clock):
    application.apply_ledgers(COMMAND, [])
    assert tick() == set(PERIODIC_TASKS)


def test_a_tick_writes_the_schedule_in_one_statement_and_only_if_a_task_is_due(clock):
    def count_writes():
        with CaptureQueriesContext(connection) as queries:
            periodic_tasks.enqueue_due()
        return sum(query["sql"].startswith(("INSERT", "UPDATE", "DELETE")) for query in queries)

    assert count_writes() == 0
    clock.shift(timedelta(minutes=1))
    assert count_writes() == len(waiting_periodic_tasks()) + 1


def test_servers_that_tick_together_queue_each_task_once(transactional_db, time_machine, monkeypatch):
    time_machine.move_to("2025-06-01T00:00:00Z", tick=False)
    queued, together = [], threading.Barrier(4)
    monkeypatch.setattr(periodic_tasks, "enqueue", queued.append)

    def serve():
        with closing(connection):
            together.wait()
            periodic_tasks.enqueue_due()

    with ThreadPoolExecutor(4) as pool:
        for server in [pool.submit(serve) for _ in range(4)]:
            server.result()
    assert sorted(queued) == sorted(PERIODIC_TASKS)


def test_a_task_that_the_last_release_queued_still_runs_unless_it_is_retired(db):
    periodic_tasks.enqueue("clear_sessions")
    periodic_tasks.enqueue("rescan_people")
    DBTaskResult.objects.update(task_path="memadmin.site.server.chores.run_chore")
    job = run_job.enqueue("memories.Batch", 1)

    run_data_migration("site", "0003_periodic_task_path", "rename_queued_tasks")

    assert DBTaskResult.objects.exclude(pk=job.id).get().task.func is periodic_tasks.run_periodic_task.func
    assert DBTaskResult.objects.get(pk=job.id).task.func is run_job.func


def test_a_failed_periodic_task_neither_raises_nor_logs_its_message(db, monkeypatch, caplog):
    def fail():
        raise ValueError("Likes " + "tea")

    monkeypatch.setitem(PERIODIC_TASKS, "failing", periodic_tasks.PeriodicTask(fail, timedelta(0)))
    periodic_tasks.run_periodic_task.call("failing")
    logged = TextFormatter().format(caplog.records[-1])
    assert "The periodic task failing failed" in logged
    assert "Likes tea" not in logged


def test_missing_vectors_are_filled_in_parts_that_wait_their_turn(app, request):
    MemoryFactory(tenant=app)
    request.getfixturevalue("model")
    periodic_tasks.enqueue("purge_due")
    periodic_tasks.run_periodic_task.call("fill_vectors")
    assert waiting_periodic_tasks() == ["purge_due", "fill_vectors"]
    assert not StoredMemory.objects.filter(vector=None).exists()

    DBTaskResult.objects.all().delete()
    periodic_tasks.run_periodic_task.call("fill_vectors")
    assert waiting_periodic_tasks() == []


def test_old_sessions_and_task_rows_are_cleared(db):
    now, long_ago = timezone.now(), timezone.now() - timedelta(days=30)
    Session.objects.bulk_create([Session("old", "", long_ago), Session("live", "", now + timedelta(hours=1))])
    for name, times in {
        "finished": {"finished_at": long_ago},
        "abandoned": {"started_at": long_ago},
        "running": {"started_at": now},
        "waiting": {},
    }.items():
        DBTaskResult.objects.filter(pk=periodic_tasks.run_periodic_task.enqueue(name).id).update(**times)
    periodic_tasks.run_periodic_task.call("clear_sessions")
    periodic_tasks.run_periodic_task.call("prune_tasks")
    assert [session.pk for session in Session.objects.all()] == ["live"]
    assert [row.args_kwargs["args"] for row in DBTaskResult.objects.all()] == [["running"], ["waiting"]]
