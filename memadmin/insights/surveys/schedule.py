"""Schedules and runs surveys, which hand each page of a project at Mem0 to every reader. A killed one starts over.

A project is surveyed at most once a day, unless someone asks or the last survey has failed.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.jobs import job_handler
from memadmin.insights.surveys.models import Survey
from memadmin.memories.hooks import READER_FACTORIES
from memadmin.memories.models import HandleRedirect
from memadmin.memories.stores import Stores
from memadmin.privacy.retention import rules
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.tenants.projects import select_projects
from memadmin.tenants.row_locks import lock_project_rows

DAILY = timedelta(days=1)
WEEKLY = timedelta(weeks=1)
WAIT_PER_PAGE = timedelta(hours=4)  # So surveys that only count take under 200 calls a month, whatever the size.
FIRST_RETRY = timedelta(minutes=15)  # It doubles with each failure, up to a day.


def start_due() -> None:
    """Survey each project at Mem0 that is due. The database passes over the others."""
    now = timezone.now()
    projects = select_projects().exclude(connection=None)
    surveys = Survey.objects.filter(project=OuterRef("pk"))
    # Only a listing can tell what agents wrote directly, what is too old, and which records have expired.
    own_rules = rules.get_active_rules().filter(Q(tenant=OuterRef("project")) | Q(tenant__parent=OuterRef("project")))
    may_have_records = Exists(HandleRedirect.objects.filter(project=OuterRef("project")))
    is_daily = Q(outdated=True) | Q(project__connection__direct=True) | Exists(own_rules) | may_have_records
    candidates = Survey.objects.annotate(is_daily=ExpressionWrapper(is_daily, BooleanField())).filter(
        Q(state=Survey.State.FAILED) | Q(created_at__lte=now - WEEKLY) | Q(is_daily=True, created_at__lte=now - DAILY)
    )
    due = [last.project_id for last in candidates if _is_due(last, is_daily=last.is_daily)]
    for project in projects.filter(~Exists(surveys) | Q(pk__in=due)):
        if not project.deletion_started:
            _start(project)


def start_now(access: Access) -> None:
    """Survey each accessible project at Mem0, unless that is under way."""
    for project in AccessibleTenants(access, Permission.MANAGE).projects.values():
        if project.remote and not project.deletion_started:
            _start(project)


def list_running(projects: Iterable[Tenant]) -> list[Survey]:
    surveys = Survey.objects.filter(project__in=projects, state=Survey.State.RUNNING)
    return list(surveys.select_related("project__parent").order_by("pk"))


@locked()
def _start(project: Tenant) -> None:
    lock_project_rows([project.pk])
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


def _is_due(last: Survey, *, is_daily: bool) -> bool:
    age = timezone.now() - last.created_at
    if last.state == Survey.State.FAILED:
        return age >= DAILY or age // FIRST_RETRY >= 2**last.failures
    return age >= (DAILY if is_daily else max(WEEKLY, last.pages * WAIT_PER_PAGE))


@job_handler(Survey)
def run_survey(survey: Survey) -> Iterator[int]:
    stores = Stores(SYSTEM.within(survey.project.parts))
    if not stores.uses_mem0:
        return
    project = stores.projects[survey.project_id]
    readers = [reader for opener in READER_FACTORIES for reader in opener(stores, project)]
    # A change of backend deletes the row, and what was read until then must not be stored.
    is_still_wanted = Survey.objects.filter(pk=survey.pk).exists
    pages = position = 0
    read_at = timezone.now()
    try:
        for memories in list_pages(stores):
            pages += 1
            position += len(memories)
            yield position  # Before the readers, so that they get nothing once the survey has been dropped.
            for reader in readers:
                reader.read(memories, read_at)
            read_at = timezone.now()
        for reader in readers:
            yield survey.position  # A survey that was dropped with its tenant ends here.
            for _ in reader.work():
                yield survey.position
    except Problem as problem:
        with locked(project.lock_path):
            lock_project_rows([project.pk])
            for reader in readers if is_still_wanted() else ():
                reader.fail(problem)
        raise
    with locked(project.lock_path):
        lock_project_rows([project.pk])
        Survey.objects.filter(pk=survey.pk).update(pages=pages)
        for reader in readers if is_still_wanted() else ():
            reader.finish(whole=not stores.gaps)


def list_pages(stores: Stores) -> Iterator[list[Memory]]:
    """Yield every page of memories. A listing that Mem0 cuts short just ends, and leaves `stores.gaps` to say so."""
    try:
        yield from stores.walk(EVERYTHING, with_states=False)
    except Unavailable as failure:
        if failure.code != "incomplete":
            raise
