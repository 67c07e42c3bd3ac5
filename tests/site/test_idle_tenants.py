"""Tenants that do nothing cost a periodic task nothing."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.agents.events import prune_events
from memadmin.privacy.access.exports import delete_expired
from memadmin.privacy.requests.intake import send_reminders
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.privacy.retention.runs import start_due_runs
from memadmin.site.tenant_admin.deletion import finish_due_deletions
from memadmin.tenants.models import Tenant
from memadmin.tenants.signin.throttle import prune_attempts
from memadmin.tenants.team.invitations import prune_invitations

TASKS = (
    *(start_due_runs, send_reminders, finish_due_deletions),
    *(delete_expired, prune_events, prune_attempts, prune_invitations),
)


def add_idle_tenants(numbers):
    """Add orgs with a project each, whose retention rule has run today."""
    orgs = Tenant.objects.bulk_create(Tenant(path=f"org{number}") for number in numbers)
    projects = Tenant.objects.bulk_create(Tenant(parent=org, path=f"{org.path}/bot") for org in orgs)
    rules = RetentionRule.objects.bulk_create(RetentionRule(tenant=project, age_days=1) for project in projects)
    RetentionRun.objects.bulk_create(RetentionRun(rule=rule, state=RetentionRun.State.DONE) for rule in rules)


def count_queries(task):
    with CaptureQueriesContext(connection) as queries:
        task()
    return len(queries)


def test_500_idle_tenants_cost_as_many_queries_as_5(db, settings):
    settings.SENDS_MAIL = True
    add_idle_tenants(range(5))
    with_few = {task: count_queries(task) for task in TASKS}
    add_idle_tenants(range(5, 500))
    assert {task: count_queries(task) for task in TASKS} == with_few
