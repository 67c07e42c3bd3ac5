"""What becomes of a project's people when its backend changes."""

import pytest

from memadmin.agents.usage import activity
from memadmin.core.access import COMMAND
from memadmin.core.jobs import resume_stalled_jobs
from memadmin.insights.surveys import schedule
from memadmin.memories import people_index
from memadmin.memories.models import PeopleScan
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person
from memadmin.site import backend_change
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.pages import url
from tests.worker import Worker, run_queued


def move(project, fake):
    backend_change.connect_project(
        COMMAND,
        project,
        ConnectionSettings(fake.kind, fake.url, fake.key, trusted=True) if fake else ConnectionSettings(LOCAL),
    )


def listed():
    return set(Person.objects.filter(alias_of=None).values_list("user_id", flat=True))


@pytest.mark.parametrize("to_server", [False, True])
def test_the_former_backends_people_are_no_longer_listed_or_counted(project, platform, mem0_server, sign_in, to_server):
    for name in ("ann", "José", "bea"):
        platform.seed("Likes tea", user_id=name)
    mem0_server.seed("Likes jam", user_id="bea")
    move(project, platform)
    run_queued()
    assert listed() == {"ann", "José", "bea"}

    move(project, mem0_server if to_server else None)
    run_queued()
    Worker().tick()

    [row] = [row for row in sign_in().get(url("tenants")).context["rows"] if row.tenant == project]
    assert (listed(), row.totals.people) == (({"bea"}, 1) if to_server else (set(), 0))


def test_people_of_whom_memadmin_keeps_something_stay_findable(app, project, platform, mem0_server):
    MemoryFactory(tenant=app, user_id="built-in")
    for name in ("held", "named", "reader", "gone"):
        platform.seed("Likes tea", user_id=name, app_id="web")
    move(project, platform)
    run_queued()
    Caller(app).add("Likes jam", user_id="writer", infer=False)
    legal_holds.place_on_id(COMMAND, app, "held", reference="CASE-1")
    directory.save_details(COMMAND, Person.objects.get(user_id="named").digest, name="Nan", email="")
    Caller(app).post("/v3/memories/search/", {"query": "tea", "filters": {"user_id": "reader"}})
    activity.flush()

    move(project, mem0_server)
    run_queued()

    assert listed() == {"built-in", "writer", "held", "named", "reader"}


def test_a_scan_that_a_change_overtakes_starts_over_at_the_new_backend(project, platform, mem0_server, monkeypatch):
    platform.seed("Likes tea", user_id="ann")
    mem0_server.seed("Likes jam", user_id="bea")
    move(project, platform)
    notice = people_index._index_people

    def overtaken(*args):
        monkeypatch.setattr(people_index, "_index_people", notice)
        move(project, mem0_server)
        return notice(*args)

    monkeypatch.setattr(people_index, "_index_people", overtaken)
    run_queued()
    resume_stalled_jobs()
    run_queued()

    assert listed() == {"bea"}


def test_a_scan_that_failed_is_repeated_once_mem0_answers(project, platform):
    platform.seed("Likes tea", user_id="ann")
    move(project, platform)
    platform.fail(503, times=ALWAYS)
    run_queued()
    assert (PeopleScan.objects.get().state, listed()) == ("failed", set())

    platform.mend()
    schedule.start_due()
    run_queued()

    assert listed() == {"ann"}
