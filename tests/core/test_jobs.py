import threading
from contextlib import ExitStack
from datetime import timedelta

import pytest

from memadmin.core import job_queue, jobs
from memadmin.core.errors import Conflict
from memadmin.core.job_dispatcher import JobDispatcher
from memadmin.core.job_queue import QueuedJob
from memadmin.memories.models import PeopleScan
from tests.live import wait_for
from tests.worker import run_queued

PAST_THE_LEASE = job_queue.LEASE + timedelta(seconds=1)


class Killed(BaseException):
    pass


@pytest.fixture
def job(app, monkeypatch, time_machine):
    """A started job of three steps. `job.done` lists those taken, and `job.before` holds what to do before one."""
    time_machine.move_to("2025-06-01T00:00:00Z")
    job = PeopleScan.objects.create(tenant=app)
    job.done, job.before = [], {}

    def steps(self):
        for step in range(self.position, 3):
            job.before.pop(step, lambda: None)()
            job.done.append(step)
            yield step + 1

    monkeypatch.setattr(PeopleScan, "steps", steps)
    job.start()
    return job


def raising(error):
    def fail():
        raise error

    return fail


def work(job):
    """As a worker does."""
    run_queued()
    job.refresh_from_db()


def test_a_job_is_queued_once_by_its_id_and_runs_once(job):
    job.start()
    assert list(QueuedJob.objects.values_list("model", "job_id")) == [("memories.PeopleScan", job.pk)]
    work(job)
    job.run()
    assert not QueuedJob.objects.exists()
    assert (job.state, job.position, job.done) == ("done", 3, [0, 1, 2])


def test_a_killed_job_goes_on_from_its_position_once_its_lease_runs_out(job, time_machine):
    job.before[2] = raising(Killed)
    with pytest.raises(Killed):
        work(job)
    work(job)
    assert (job.state, job.done, QueuedJob.objects.count()) == ("running", [0, 1], 1)
    time_machine.shift(PAST_THE_LEASE)
    work(job)
    assert (job.state, job.done, QueuedJob.objects.count()) == ("done", [0, 1, 2], 0)


def test_a_slow_worker_gives_way_to_the_one_that_took_over(job, time_machine):
    job.before[1] = lambda: (time_machine.shift(PAST_THE_LEASE), work(job))
    work(job)
    assert (job.state, job.position, job.done) == ("done", 3, [0, 1, 2, 1])


def test_a_refusal_fails_the_job_and_starting_again_goes_on(job):
    job.before[1] = raising(Conflict("Not now."))
    work(job)
    assert (job.state, job.error) == ("failed", "Not now.")
    job.start()
    work(job)
    assert (job.state, job.error, job.done) == ("done", "", [0, 1, 2])


def test_an_unexpected_error_is_tried_a_few_times_and_its_text_is_not_kept(job, time_machine):
    states = []
    for _ in range(jobs.MAX_ATTEMPTS):
        job.before[0] = raising(RuntimeError("Lives in Austin"))
        work(job)
        states.append(job.state)
        time_machine.shift(PAST_THE_LEASE)
    assert states == ["running"] * (jobs.MAX_ATTEMPTS - 1) + ["failed"]
    assert "Austin" not in job.error


def test_a_job_that_kills_every_worker_is_given_up(job, time_machine):
    for _ in range(jobs.MAX_ATTEMPTS):
        job.before[0] = raising(Killed)
        with pytest.raises(Killed):
            work(job)
        time_machine.shift(PAST_THE_LEASE)
    work(job)
    assert (job.state, job.done) == ("failed", [])


def test_a_running_job_that_the_queue_lacks_is_queued_once(job):
    QueuedJob.objects.all().delete()
    for _ in range(3):
        jobs.resume_stalled_jobs()
    assert [entry.owner for entry in job_queue.select_ready()] == [job.tenant.path]


def test_a_job_that_is_given_back_can_go_on_at_once(job):
    turns = job.run_in_turns(should_pause=lambda: True)
    next(turns)
    assert not job_queue.select_ready().exists()
    turns.close()
    work(job)
    assert (job.state, job.done) == ("done", [0, 1, 2])


def test_a_job_that_is_cancelled_while_paused_takes_no_further_step(job):
    turns = job.run_in_turns(should_pause=lambda: True)
    next(turns)
    PeopleScan.objects.update(state="failed", leased_until=None)
    assert list(turns) == []
    assert (job.done, QueuedJob.objects.count()) == ([0], 0)


@pytest.mark.postgresql
def test_a_step_that_outlasts_the_lease_keeps_the_job(transactional_db, job, time_machine, monkeypatch):
    def take_long():
        time_machine.shift(PAST_THE_LEASE)
        wait_for(lambda: not job_queue.select_ready().exists(), "a heartbeat")
        PeopleScan.objects.get().run()

    monkeypatch.setattr(job_queue, "HEARTBEAT_SECONDS", 0.01)
    job.before[1] = take_long
    work(job)
    assert (job.state, job.done) == ("done", [0, 1, 2])


def test_paused_jobs_share_one_heartbeat_thread():
    before = set(threading.enumerate())
    with ExitStack() as paused:
        for job_id in range(20):
            paused.enter_context(job_queue.HEARTBEAT.keep_alive("insights.Scan", job_id))
        assert len(set(threading.enumerate()) - before) == 1


def test_jobs_that_go_one_at_a_time_wait_only_for_their_owners_earlier_ones(app, project, monkeypatch):
    monkeypatch.setattr(PeopleScan, "one_at_a_time", True)
    first, second, others = scans = [PeopleScan.objects.create(tenant=tenant) for tenant in (app, app, project)]
    for scan in scans:
        scan.start()
    assert [entry.job_id for entry in job_queue.list_next(per_owner=4)] == [first.pk, others.pk]
    first.run()
    assert [entry.job_id for entry in job_queue.list_next(per_owner=4)] == [second.pk, others.pk]


@pytest.mark.parametrize("model", jobs.list_job_models())
def test_every_job_model_can_find_its_owner(db, model):
    assert model(pk=1).find_owner() == ""


def test_looking_for_jobs_takes_one_read(db, django_assert_num_queries):
    with django_assert_num_queries(1) as queries:
        JobDispatcher(4).dispatch()
    assert queries[0]["sql"].startswith("SELECT")
