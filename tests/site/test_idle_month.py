"""Runs the worker's whole schedule for a month, and counts what it sends to Mem0."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents.usage import activity, monthly_usage
from memadmin.core.access import COMMAND
from memadmin.privacy.retention import rules
from memadmin.site import backend_change
from memadmin.tenants.connections import ConnectionSettings
from tests.factories import TenantFactory
from tests.worker import Worker

pytestmark = pytest.mark.sweep

START = datetime(2027, 3, 1, tzinfo=UTC)
# A listing takes ten calls, as it does for 2,000 memories in pages of 200. Smaller pages keep the test quick.
MEMORIES, PAGE, PEOPLE = 40, 4, 20


@pytest.fixture
def clock():
    with time_machine.travel(START, tick=False) as traveller:
        yield traveller


@pytest.fixture
def apps(project, platform, clock):
    platform.page_cap = PAGE
    apps = [TenantFactory(path=f"{project.path}/app{number}", memory_quota=10_000) for number in range(5)]
    for number in range(MEMORIES):
        owners = {"user_id": f"user{number % PEOPLE}", "app_id": apps[number % 5].slug, "run_id": f"run{number}"}
        platform.seed(f"Has ticket {number}", created_at=START - timedelta(days=10), **owners)
    return apps


def live_a_month(clock, platform):
    """Yield the number of calls of each day. Once a week every periodic task is run at once."""
    worker = Worker()
    for day in range(31):
        clock.move_to(START + timedelta(days=day))
        before = len(platform.requests)
        worker.tick()
        yield len(platform.requests) - before
        if day % 7 == 3:
            clock.shift(timedelta(hours=23))
            before, worker = len(platform.requests), Worker()
            worker.tick()
            assert len(platform.requests) == before  # So no periodic task calls Mem0 more often than daily.


def test_a_project_that_only_memadmin_writes_to_is_listed_weekly(project, apps, platform, clock, caplog):
    backend_change.connect_project(
        COMMAND, project, ConnectionSettings(platform.kind, platform.url, platform.key, trusted=True)
    )

    calls = [count for count in live_a_month(clock, platform) if count]

    assert calls == [20, 10, *[10] * 4]  # Connecting also starts a scan for people, and one for the review queue.
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("direct", [False, True])
def test_retention_is_on_time_for_under_500_calls(project, apps, platform, clock, caplog, direct):
    backend_change.connect_project(
        COMMAND, project, ConnectionSettings(platform.kind, platform.url, platform.key, direct=direct, trusted=True)
    )
    rules.add_rule(COMMAND, project, {"age_days": 365})
    rules.add_rule(COMMAND, apps[0], {"category": "health"})
    rules.add_rule(COMMAND, apps[1], {"idle_days": 90})
    due = {}
    for day in (5, 15, 25):
        moment = START + timedelta(days=day, hours=1)
        due[platform.seed(f"Goes on day {day}", created_at=moment - timedelta(days=365))["id"]] = moment

    for _ in live_a_month(clock, platform):
        for key, moment in due.items():
            assert (key in platform.rows) == (timezone.now() < moment + timedelta(hours=23))

    assert len(platform.requests) < 500
    assert len(platform.rows) == MEMORIES
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    activity.flush()
    assert [month.total for month in monthly_usage.list_mem0_calls(COMMAND, project)] == [len(platform.requests)]
