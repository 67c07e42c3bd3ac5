"""How each tenant is doing, from stored counts, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Count, F, Max, Min, Q, QuerySet
from django.utils import timezone

from memadmin.agents.models import Key, Usage
from memadmin.agents.usage import monthly_usage
from memadmin.core import spreadsheets
from memadmin.core.access import Access, Permission
from memadmin.site.tenant_admin import counts
from memadmin.site.tenant_admin.counts import AppCounts
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.search import search_tenants

EXPIRING = timedelta(days=14)
DELETED_SHOWN = 20


@dataclass(frozen=True)
class QuotaUse:
    label: str
    used: int
    quota: int

    @property
    def percent(self) -> int:
        return 100 * self.used // self.quota


@dataclass
class TenantSummary:
    """One row of the Tenants view. Its figures include those of the tenants below it. Its quotas are its own."""

    tenant: Tenant
    above: list[Tenant]  # Those that the viewer may see.
    stored_count: TenantCount | None = None
    totals: AppCounts | None = None  # None until it has been counted.
    active_at: datetime | None = None
    calls: int = 0
    errors: int = 0
    expiring: int = 0
    uses: list[QuotaUse] = field(default_factory=list)
    strays: list[tuple[str, AppCounts]] = field(default_factory=list)  # `app_id`s in a project's data that have no app.

    @property
    def backend(self) -> str:
        if not self.tenant.parent:
            return ""
        return self.tenant.remote.get_kind_display() if self.tenant.remote else "Built-in store"

    @property
    def fullest(self) -> QuotaUse | None:
        return max(self.uses, key=lambda use: use.used / use.quota, default=None)


def list_summaries(access: Access, tenants: list[Tenant]) -> list[TenantSummary]:
    """Return a summary of each of these tenants. What lies below one counts, whether or not it is among them."""
    rows = {}
    for tenant in tenants:
        access.require(Permission.MANAGE, tenant.parts)
        above = [node for node in tenant.lineage[:-1] if access.allows(Permission.MANAGE, node.parts)]
        rows[tenant.pk] = TenantSummary(tenant, above)
    _add_counts(rows)
    _add_keys(rows)
    _add_usage(rows)
    return list(rows.values())


def get_summary(access: Access, tenant: Tenant) -> TenantSummary:
    return list_summaries(access, [tenant])[0]


def get_oldest_count_time(projects: QuerySet[Tenant]) -> datetime | None:
    return TenantCount.objects.filter(project__in=projects).aggregate(oldest=Min("counted_at"))["oldest"]


def match_expiring() -> Q:
    """Return the condition for keys that expire soon, and have no successor."""
    now = timezone.now()
    return Q(revoked_at=None, rotated=False, expires_at__range=(now, now + EXPIRING))


def list_deleted(access: Access, text: str) -> tuple[list[Tenant], bool]:
    """Return the latest deleted tenants that match and have a receipt of their own, and whether there are more."""
    tombstones = select_accessible_tenants(access, Permission.MANAGE, deleted=True).exclude(deleted_at=None)
    alone = tombstones.filter(Q(parent__deleted_at=None) | Q(parent__deleted_at__gt=F("deleted_at")))
    found = list(search_tenants(alone, text).order_by("-deleted_at", "-pk")[: DELETED_SHOWN + 1])
    shown = [tenant for tenant in found[:DELETED_SHOWN] if tree.manages_parent(access, tenant)]
    return shown, len(found) > DELETED_SHOWN


def build_usage_csv(access: Access) -> Iterator[str]:
    used = monthly_usage.list_by_month(access)
    rows = ((f"{row.month:%Y-%m}", row.tenant.path, row.tenant.name, row.calls, row.writes, row.errors) for row in used)
    header = ("month", "tenant", "name", "calls", "writes", "errors")
    return iter([spreadsheets.BOM, *spreadsheets.write_csv(header, rows)])


def _add_counts(rows: dict[int, TenantSummary]) -> None:
    projects = {row.tenant.project.pk for row in rows.values() if row.tenant.parent}
    orgs = [pk for pk, row in rows.items() if not row.tenant.parent]
    wanted = Tenant.objects.filter(Q(pk__in=projects) | Q(parent__in=orgs), deleted_at=None)
    found = {}
    for stored_count in TenantCount.objects.filter(project__in=wanted).annotate(org_id=F("project__parent")):
        found[stored_count.project_id] = stored_count
        if stored_count.counted_at and stored_count.org_id in rows:
            _add_to_org(rows[stored_count.org_id], AppCounts(**stored_count.total))
    slugs = defaultdict(set)
    listed_apps = Tenant.objects.filter(parent__in=projects & rows.keys(), deleted_at=None).order_by()
    for project_id, path in listed_apps.values_list("parent", "path"):
        slugs[project_id].add(path.rpartition("/")[2])
    for row in rows.values():
        tenant = row.tenant
        row.stored_count = found.get(tenant.project.pk) if tenant.parent else None
        if not (row.stored_count and row.stored_count.counted_at):
            continue
        row.stored_count.project = tenant.project
        row.totals = counts.get_counts(row.stored_count, tenant.app_id)
        row.active_at = row.totals.written_at
        own_memories = row.totals.memories
        if not tenant.app_id:
            apps = slugs[tenant.pk]
            by_app = {app_id: AppCounts(**counts) for app_id, counts in row.stored_count.apps.items()}
            own_memories -= sum(app_counts.memories for app_id, app_counts in by_app.items() if app_id in apps)
            row.strays = [(name, by_app[name]) for name in sorted(by_app.keys() - apps) if by_app[name].memories]
        quota = tenant.policy("memory_quota")
        if quota:
            row.uses.append(QuotaUse("memories", own_memories, quota))


def _add_to_org(org: TenantSummary, added: AppCounts) -> None:
    total = org.totals or AppCounts()
    org.totals = AppCounts(total.memories + added.memories, total.people + added.people, total.exact and added.exact)
    org.active_at = _pick_latest(org.active_at, added.written_at)


def _add_keys(rows: dict[int, TenantSummary]) -> None:
    soon = Count("pk", filter=match_expiring())
    keys = Key.objects.filter(agent__tenant__in=_select_subtrees(rows)).order_by()
    by_tenant = keys.values_list("agent__tenant", "agent__tenant__parent", "agent__tenant__parent__parent")
    for *lineage, used_at, expiring in by_tenant.annotate(Max("last_used_at"), soon=soon):
        for row in (rows[pk] for pk in lineage if pk in rows):
            row.active_at = _pick_latest(row.active_at, used_at)
            row.expiring += expiring


def _add_usage(rows: dict[int, TenantSummary]) -> None:
    usage = Usage.objects.filter(tenant__in=_select_subtrees(rows), month=monthly_usage.get_month(timezone.now()))
    own_calls = {}
    lineage_columns = ("tenant", "tenant__parent", "tenant__parent__parent")
    for *lineage, calls, errors in usage.values_list(*lineage_columns, "calls", "errors"):
        own_calls[lineage[0]] = calls
        for row in (rows[pk] for pk in lineage if pk in rows):
            row.calls += calls
            row.errors += errors
    for pk, row in rows.items():
        quota = row.tenant.policy("call_quota")
        if quota and row.tenant.parent:
            row.uses.append(QuotaUse("calls this month", own_calls.get(pk, 0), quota))


def _select_subtrees(rows: dict[int, TenantSummary]) -> QuerySet[Tenant]:
    """Return the rows' tenants and all that lies below them."""
    parents = [pk for pk, row in rows.items() if not row.tenant.app_id]
    children = Tenant.objects.filter(parent__in=parents)
    return Tenant.objects.filter(Q(pk__in=list(rows)) | Q(parent__in=parents) | Q(parent__in=children), deleted_at=None)


def _pick_latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)
