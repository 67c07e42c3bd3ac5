from datetime import timedelta

import pytest
from django_tasks_db.models import DBTaskResult

from memadmin.core import jobs
from memadmin.core.errors import Conflict
from memadmin.memories.models import PeopleScan

PAST_THE_LEASE = jobs.LEASE + timedelta(seconds=1)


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
    jobs.run_job.call(job._meta.label, job.pk)
    job.refresh_from_db()


def test_a_job_is_queued_once_by_its_id_and_runs_once(job):
    job.start()
    work(job)
    work(job)
    assert [task.args_kwargs["args"] for task in DBTaskResult.objects.all()] == [["memories.PeopleScan", job.pk]]
    assert (job.state, job.position, job.done) == ("done", 3, [0, 1, 2])


def test_a_killed_job_goes_on_from_its_position_once_its_lease_runs_out(job, time_machine):
    job.before[2] = raising(Killed)
    with pytest.raises(Killed):
        work(job)
    jobs.resume_stalled_jobs()
    work(job)
    assert (job.state, job.done, DBTaskResult.objects.count()) == ("running", [0, 1], 1)
    time_machine.shift(PAST_THE_LEASE)
    jobs.resume_stalled_jobs()
    work(job)
    assert (job.state, job.done, DBTaskResult.objects.count()) == ("done", [0, 1, 2], 2)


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
