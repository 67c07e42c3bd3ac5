"""Counts what needs a member of staff now. It names nobody, so the home page reads no one's data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from memadmin.backends.contract import Count
from memadmin.backends.querysets import count_up_to
from memadmin.core.access import Access, Permission
from memadmin.core.jobs import Job
from memadmin.insights.review import queue
from memadmin.insights.review.models import ReviewItem
from memadmin.insights.undo.models import Rollback
from memadmin.memories.models import Batch, Copy, Upload
from memadmin.memories.stores import Stores
from memadmin.notifications.alerts.evaluation import count_open_alerts
from memadmin.privacy.erasure.models import WAITING
from memadmin.privacy.requests import records
from memadmin.privacy.requests.models import SOON, PrivacyRequest, get_utc_today
from memadmin.privacy.retention.models import RetentionRun
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import select_accessible_tenants

FAILURES_SHOWN_FOR = timedelta(days=7)
_MOST_IN_MENU = 99
_STARTS_WITHIN = timedelta(minutes=1)  # A request that runs by itself has begun by then, unless something stops it.
_MOST_FAILURES = 5  # Of each kind of job.
_REVIEW_ROWS = {
    ReviewItem.Kind.WITHHELD: ("Withheld writes", "Agents do not get them unless you accept them."),
    ReviewItem.Kind.RELEARNED: ("Relearned facts", "An agent wrote again what staff had retracted."),
    ReviewItem.Kind.INJECTION: ("Stored injections", "They read like instructions to the agent."),
    ReviewItem.Kind.SENSITIVE: ("Sensitive data", "Such as a card number or a password."),
    ReviewItem.Kind.CONFLICT: ("Conflicts", "Two memories of one person disagree."),
    ReviewItem.Kind.FEEDBACK: ("Bad feedback", "An agent reported a memory as wrong."),
    ReviewItem.Kind.JUNK: ("Junk", "Left by a bug, such as an unfilled template."),
    ReviewItem.Kind.DUPLICATE: ("Duplicates", "Two memories say the same."),
}


@dataclass(frozen=True)
class AttentionRow:
    title: str
    hint: str
    count: Count
    next_step: str
    route: str
    query: dict[str, str] = field(default_factory=dict)
    args: tuple[int, ...] = ()
    is_urgent: bool = False


@dataclass(frozen=True)
class MenuBadge:
    count: Count
    is_urgent: bool = False


def find_menu_badge(access: Access, route: str) -> MenuBadge | None:
    """Return how much waits in the section with this route, if anything does."""
    match route:
        case "alerts:alerts":
            badge = MenuBadge(Count(count_open_alerts(access)), is_urgent=True)
        case "review:review":
            badge = MenuBadge(count_up_to(queue.get_open_items(Stores(access)), _MOST_IN_MENU))
        case "privacy:privacy" if access.allows(Permission.PRIVACY):
            days = list(records.get_lists(access)["open"].values_list("due_on", flat=True)[: _MOST_IN_MENU + 1])
            count = Count(min(len(days), _MOST_IN_MENU), exact=len(days) <= _MOST_IN_MENU)
            badge = MenuBadge(count, is_urgent=bool(days) and days[0] < get_utc_today())
        case _:
            return None
    return badge if badge.count.value else None


def list_attention_rows(access: Access, staff: Staff) -> list[AttentionRow]:
    """Return what this member of staff can act on, the urgent first."""
    rows = [*_count_requests(access), *_count_later_requests(access), *_count_alerts(access)]
    rows += [*_count_failed_privacy_jobs(access), *_list_failed_jobs(access, staff), *_count_review(access)]
    return sorted((row for row in rows if row.count.value), key=lambda row: not row.is_urgent)


def _count_requests(access: Access) -> Iterator[AttentionRow]:
    if not access.allows(Permission.PRIVACY):
        return
    lists = records.get_lists(access)
    for name, title, hint in (
        ("overdue", "Overdue privacy requests", "The law's time to answer has passed."),
        ("soon", "Privacy requests due soon", "They must be answered within a week."),
    ):
        count = Count(lists[name].count())
        yield AttentionRow(
            title, hint, count, "Answer", "requests:requests", {"show": name}, is_urgent=name == "overdue"
        )


def _count_later_requests(access: Access) -> Iterator[AttentionRow]:
    """Count the requests with time left that neither run nor are about to, such as those that await an approval."""
    if access.allows(Permission.PRIVACY):
        waiting = Q(check_at=None) | Q(raised_at__lt=timezone.now() - _STARTS_WITHIN)
        later = records.get_lists(access)["open"].filter(waiting, due_on__gt=get_utc_today() + SOON)
        count = Count(later.exclude(state=PrivacyRequest.State.RUNNING).count())
        hint = "They wait for an identity check, a choice, an approval or the end of a legal hold."
        yield AttentionRow("Privacy requests to work on", hint, count, "Open", "requests:requests")


def _count_alerts(access: Access) -> Iterator[AttentionRow]:
    if access.allows(Permission.MONITOR):
        count = Count(count_open_alerts(access))
        yield AttentionRow(
            "Open alerts", "Each links to what mends it.", count, "Mend", "alerts:alerts", is_urgent=True
        )


def _list_failed_jobs(access: Access, staff: Staff) -> Iterator[AttentionRow]:
    importable = select_accessible_tenants(access, Permission.IMPORT)
    kinds: list[tuple[Any, Permission, str, str]] = [
        (Upload.objects.filter(tenant__in=importable).exclude(file=""), Permission.IMPORT, "import", "transfer:upload"),
        (Copy.objects.filter(source__in=importable, target__in=importable), Permission.IMPORT, "copy", "transfer:copy"),
        (Batch.objects.all(), Permission.WRITE, "bulk change", "memories:batch"),
        (Rollback.objects.all(), Permission.DELETE, "undo", "undo:rollback"),
    ]
    since = timezone.now() - FAILURES_SHOWN_FOR
    for jobs, permission, noun, route in kinds:
        if not access.allows(permission):
            continue
        failed = jobs.filter(staff=staff, state=Job.State.FAILED, created_at__gt=since).order_by("-pk")
        for pk in failed.values_list("pk", flat=True)[:_MOST_FAILURES]:
            # It may have been started in another tenant than the one that is chosen now.
            yield AttentionRow(f"Your {noun} failed", "Its page says why.", Count(1), "Open", route, {"at": ""}, (pk,))


def _count_failed_privacy_jobs(access: Access) -> Iterator[AttentionRow]:
    if not access.allows(Permission.PRIVACY):
        return
    stopped = Q(erasure__state=Job.State.FAILED) & ~Q(erasure__error=WAITING)
    failed = records.get_lists(access)["open"].filter(stopped | Q(exports__state=Job.State.FAILED))
    for request in failed[:_MOST_FAILURES]:
        title = f"The {'erasure' if request.erasure_id else 'export'} for {request.reference} failed"
        yield AttentionRow(
            title, "Its page says why.", Count(1), "Open", "requests:request", args=(request.pk,), is_urgent=True
        )
    runs = RetentionRun.objects.filter(
        rule__removed_at=None, rule__tenant__in=select_accessible_tenants(access, Permission.PRIVACY)
    )
    has_run_since = Exists(RetentionRun.objects.filter(rule=OuterRef("rule"), pk__gt=OuterRef("pk")))
    count = Count(runs.filter(~has_run_since, state=Job.State.FAILED).count())
    yield AttentionRow("Failed retention rules", "Their last run stopped.", count, "Open", "retention:retention")


def _count_review(access: Access) -> Iterator[AttentionRow]:
    if not access.allows(Permission.WRITE):
        return
    items = queue.get_open_items(Stores(access))
    for kind in ReviewItem.BY_SEVERITY:
        title, hint = _REVIEW_ROWS[kind]
        count = count_up_to(items.filter(kind=kind), queue.MOST_COUNTED)
        yield AttentionRow(title, hint, count, "Review", "review:review", {"kind": kind.value})
