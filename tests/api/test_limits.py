from datetime import UTC, date, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.agents.keys import rate_limits
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.keys.rate_limits import OverQuota
from memadmin.agents.models import Key
from memadmin.agents.usage import activity, monthly_usage
from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden
from memadmin.memories.write import edits, trash
from memadmin.tenants import tree
from memadmin.tenants.permissions import get_access
from tests.api.caller import Caller, refusals
from tests.factories import MemoryFactory, StaffFactory

pytestmark = pytest.mark.sql

PING = "/v1/ping/"


def statuses(caller, calls):
    return [caller.send("GET", PING).status_code for _ in range(calls)]


def counted(access=COMMAND):
    activity.flush()
    return {row.tenant.path: (row.calls, row.writes, row.errors) for row in monthly_usage.list_by_month(access)}


def test_a_read_with_no_limit_writes_nothing(api):
    with CaptureQueriesContext(connection) as queries:
        api.listed({"user_id": "alice"})
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_an_inherited_rate_limit_holds_for_each_key_until_its_minute_ends(app):
    tree.configure(COMMAND, app.org, {"rate_limit": 2})
    first, second = Caller(app), Caller(app)
    assert statuses(first, 4) + statuses(second, 1) == [200, 200, 429, 429, 200]
    assert refusals() == ["rate_limited"]

    Key.objects.update(window_at=timezone.now() - timedelta(seconds=45))
    assert 1 <= int(first.send("GET", PING).headers["Retry-After"]) <= 15
    Key.objects.update(window_at=timezone.now() - timedelta(seconds=60))
    assert statuses(first, 3) == [200, 200, 429]


@pytest.mark.parametrize(("own", "tenants", "holds"), [(1, None, 1), (1, 3, 1), (9, 3, 3)])
def test_a_keys_own_limit_only_lowers_its_tenants(app, app_api, own, tenants, holds):
    tree.configure(COMMAND, app, {"rate_limit": tenants})
    Key.objects.update(rate_limit=own)
    assert statuses(app_api, 4).count(200) == holds


def test_processes_that_read_a_key_at_once_share_its_last_call(app_api):
    Key.objects.update(rate_limit=1)
    here, there = find_key(app_api.key), find_key(app_api.key)
    rate_limits.enforce_rate_limit(here, timezone.now())
    with pytest.raises(rate_limits.RateLimited):
        rate_limits.enforce_rate_limit(there, timezone.now())


def test_an_apps_keys_share_its_call_quota_and_other_apps_have_their_own(project, app, other_app):
    tree.configure(COMMAND, project, {"call_quota": 3})
    first, second = Caller(app), Caller(app, "other")
    assert statuses(first, 2) + statuses(second, 2) + statuses(Caller(other_app), 1) == [200, 200, 200, 403, 200]
    assert first.get(PING, 403)["code"] == "call_quota"
    assert counted() == {app.path: (3, 0, 2), other_app.path: (1, 0, 0)}
    tree.configure(COMMAND, app, {"call_quota": 4})
    assert statuses(first, 2) == [200, 403]


def test_the_call_quota_starts_again_each_month(app):
    app.call_quota, late = 1, datetime(2030, 12, 31, 23, 59, tzinfo=UTC)
    rate_limits.enforce_call_quota(app, late)
    with pytest.raises(rate_limits.OverQuota, match="2031-01-01"):
        rate_limits.enforce_call_quota(app, late)
    rate_limits.enforce_call_quota(app, late + timedelta(minutes=1))
    assert [row.month for row in monthly_usage.list_by_month(COMMAND)] == [date(2031, 1, 1), date(2030, 12, 1)]


def test_a_full_app_takes_no_new_memory_from_any_key(project, app, other_app, api, app_api):
    tree.configure(COMMAND, project, {"memory_quota": 2})
    first = app_api.add("One", user_id="alice")
    two = {"messages": ["Two", "Three"], "user_id": "alice"}
    assert app_api.post("/v3/memories/add/", two, 403)["code"] == "memory_quota"
    api.post("/v3/memories/add/", two | {"app_id": "web"}, 403)
    assert app_api.everything() == ["One"]

    api.post("/v3/memories/add/", two | {"app_id": "kiosk"})
    api.post("/v3/memories/add/", two)
    api.post("/v3/memories/add/", {"messages": "Four", "user_id": "alice"}, 403)
    app_api.delete(f"/v1/memories/{first}/")
    app_api.post("/v3/memories/add/", two)


def test_a_full_app_can_still_replace_and_restore(app, app_api):
    deleted = MemoryFactory(tenant=app)
    trash.delete_memory(COMMAND, deleted.handle)
    tree.configure(COMMAND, app, {"memory_quota": 1})
    for text in ("Draft", "Final"):
        app_api.post("/agent/v1/remember", {"id": "plan", "text": text})
    trash.restore_memory(COMMAND, deleted.handle)
    assert len(app_api.everything()) == 1


def test_other_projects_memories_do_not_count_against_a_quota(project, other_project):
    MemoryFactory(tenant=other_project)
    tree.configure(COMMAND, project, {"memory_quota": 1})
    edits.add_memories(COMMAND, project, [{"memory": "Likes tea", "user_id": "alice"}])
    with pytest.raises(OverQuota):
        edits.add_memories(COMMAND, project, [{"memory": "Likes jazz", "user_id": "alice"}])


def test_an_admin_cannot_lift_their_own_limits(project, app):
    with pytest.raises(Forbidden):
        tree.configure(get_access(StaffFactory(role="admin", tenant=app)), app, {"call_quota": ""})
    above = get_access(StaffFactory(role="admin", tenant=project))
    assert tree.configure(above, app, {"call_quota": "5"}) == ["call_quota"]


def test_usage_counts_calls_writes_and_errors_for_whoever_manages_the_tenant(app, app_api, other_app, other_project):
    memory_id = app_api.add("Likes tea", user_id="alice")
    app_api.found("tea", {"user_id": "alice"})
    assert counted() == {app.path: (2, 1, 0)}
    app_api.delete(f"/v1/memories/{memory_id}/")
    app_api.delete(f"/v1/memories/{memory_id}/", status=404)
    Caller(other_project).get(PING)

    admin = get_access(StaffFactory(role="admin", tenant=app.org))
    assert counted(admin) == {app.path: (4, 2, 1)}
    calls = {tenant.slug: row.calls for tenant, row in monthly_usage.get_current_usage(admin).items()}
    assert calls == {"bot": 0, "kiosk": 0, "web": 4}
