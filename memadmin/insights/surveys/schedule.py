"""Decides when a project at Mem0 is surveyed: at most once a day, unless someone asks or it has failed."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.insights.surveys.models import Survey
from memadmin.memories.write import expiry
from memadmin.privacy.retention import rules
from memadmin.tenants.models import Connection, Tenant
from memadmin.tenants.permissions import AccessibleTenants

DAILY = timedelta(days=1)
WEEKLY = timedelta(weeks=1)
WAIT_PER_PAGE = timedelta(hours=4)  # So surveys that only count take under 200 calls a month, whatever the size.
FIRST_RETRY = timedelta(minutes=15)  # It doubles with each failure, up to a day.


def start_due() -> None:
    surveys = {survey.project_id: survey for survey in Survey.objects.all()}
    for connection in Connection.objects.select_related("project__parent"):
        last = surveys.get(connection.project_id)
        if not connection.project.deletion_started and (last is None or _is_due(connection, last)):
            _start(connection.project)


def start_now(access: Access) -> None:
    """Survey each accessible project at Mem0, unless that is under way."""
    for project in AccessibleTenants(access, Permission.MANAGE).projects.values():
        if project.remote and not project.deletion_started:
            _start(project)


def list_running(projects: Iterable[Tenant]) -> list[Survey]:
    surveys = Survey.objects.filter(project__in=projects, state=Survey.State.RUNNING)
    return list(surveys.select_related("project__parent").order_by("pk"))


@transaction.atomic
def _start(project: Tenant) -> None:
    survey = Survey(project=project)
    last = Survey.objects.filter(project=project).first()
    if last:
        if last.state == Survey.State.RUNNING:
            return
        failed = last.state == Survey.State.FAILED
        survey.failures = last.failures + 1 if failed else 0
        survey.total = last.total if failed else last.position
        last.delete()
    survey.save()
    survey.start()


def _is_due(connection: Connection, last: Survey) -> bool:
    age = timezone.now() - last.created_at
    if last.state == Survey.State.FAILED:
        return age >= DAILY or age // FIRST_RETRY >= 2**last.failures
    if age >= max(WEEKLY, last.pages * WAIT_PER_PAGE):
        return True
    if age < DAILY:
        return False
    # Only a listing can tell what agents wrote directly, what is too old, and which records have expired.
    project = connection.project
    return (
        last.outdated
        or connection.direct
        or rules.get_project_rules(project).exists()
        or expiry.may_have_records(project)
    )
