"""Counts and limits, beside other processes' transactions."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.keys import rate_limits
from memadmin.agents.keys.api_keys import issue_key, revoke_key, rotate_key
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import BackendUsage, Call, DailyRead, Refusal, Usage
from memadmin.agents.usage import activity, daily_reads
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.site.tenant_admin import deletion
from tests.agents.usage.test_activity import note_one_of_everything
from tests.barriers import elsewhere, would_wait
from tests.factories import MemoryFactory, TenantFactory
from tests.overlap import overlap

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def test_a_flush_passes_by_a_key_that_another_process_is_storing():
    busy, free = (find_key(issue_key(COMMAND, TenantFactory(), agent="bot")) for _ in range(2))
    note_one_of_everything(busy)
    with locked():
        activity.flush()
        note_one_of_everything(busy)
        note_one_of_everything(free)
        elsewhere(activity.flush)
        assert Usage.objects.get(tenant=free.agent.tenant).calls == 1
        assert BackendUsage.objects.get(project=free.agent.tenant).adds == 1
    activity.flush()

    assert list(Usage.objects.order_by("tenant_id").values_list("calls", flat=True)) == [2, 1]
    assert list(BackendUsage.objects.order_by("project_id").values_list("adds", flat=True)) == [2, 1]
    for model in (DailyRead, Refusal):
        assert list(model.objects.order_by("key").values_list("count", flat=True)) == [2, 1]


def test_limits_counts_and_a_revocation_do_not_wait_for_a_locked_tenant():
    tenant = TenantFactory(rate_limit=5, call_quota=5)
    key = find_key(issue_key(COMMAND, tenant, agent="bot"))
    note_one_of_everything(key)
    with locked(tenant.org.lock_path):
        assert not would_wait(lambda: rate_limits.enforce_rate_limit(key, timezone.now()))
        assert not would_wait(lambda: rate_limits.enforce_call_quota(tenant, timezone.now()))
        assert not would_wait(activity.flush)
        assert not would_wait(lambda: revoke_key(COMMAND, key.prefix))
    assert Usage.objects.get().calls == 2


def test_a_key_is_rotated_once(project):
    token = issue_key(COMMAND, project, agent="bot")
    with pytest.raises(Conflict, match="already been revoked or rotated"):
        overlap(*[lambda: rotate_key(COMMAND, token, overlap_hours=1)] * 2)


def test_a_prune_passes_by_a_locked_row(project):
    old = timezone.now() - events.LIFETIME - timedelta(days=1)
    held, _ = (Call.objects.create(project=project, count=0, started_at=old, completed_at=old) for _ in range(2))
    with locked():
        Call.objects.filter(pk=held.pk).update(count=1)
        assert not would_wait(events.prune_events)
    assert Call.objects.get() == held


@pytest.mark.parametrize("level", ["project", "app"])
def test_an_apps_deletion_waits_for_reads_that_are_being_stored(app, other_app, level):
    key = find_key(issue_key(COMMAND, app if level == "app" else app.project, agent="bot"))
    activity.count_read(key, timezone.now(), [daily_reads.identify_person(app.project.pk, app.app_id, "alice")])
    with locked():
        activity.flush()
        assert would_wait(lambda: deletion.start_deletion(COMMAND, app, typed=app.name))
        assert not would_wait(lambda: MemoryFactory(tenant=other_app))
