"""How each tenant is doing, from stored counts, in a fixed number of queries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Q
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.agents.usage import monthly_usage
from memadmin.core import spreadsheets
from memadmin.core.access import Access, Permission
from memadmin.site.tenant_admin import counts
from memadmin.site.tenant_admin.counts import AppCounts
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants

EXPIRING = timedelta(days=14)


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


# Names go up, and figures down. One that is None comes last either way.
ORDERS: dict[str, Callable[[TenantSummary], Any]] = {
    "name": lambda row: row.tenant.name.casefold(),
    "backend": lambda row: row.backend or None,
    "memories": lambda row: row.totals and -row.totals.memories,
    "people": lambda row: row.totals and -row.totals.people,
    "active": lambda row: row.active_at and -row.active_at.timestamp(),
    "errors": lambda row: -row.errors,
    "expiring": lambda row: -row.expiring,
    "quota": lambda row: row.fullest and -row.fullest.used / row.fullest.quota,
}


def list_summaries(access: Access) -> list[TenantSummary]:
    """Return a summary of each tenant in tree order, each after its parent."""
    access.require(Permission.MANAGE)
    tenants = list_accessible_tenants(access, Permission.MANAGE)
    visible = set(tenants)
    rows = {}
    for tenant in tenants:
        rows[tenant] = TenantSummary(tenant, [above for above in tenant.lineage[:-1] if above in visible])
    _add_counts(rows)
    _add_keys(rows)
    for tenant, month in monthly_usage.get_current_usage(access).items():
        for row in (rows[above] for above in tenant.lineage if above in rows):
            row.calls += month.calls
            row.errors += month.errors
        quota = tenant.policy("call_quota") if tenant in rows else None
        if quota:
            rows[tenant].uses.append(QuotaUse("calls this month", month.calls, quota))
    return list(rows.values())


def sort_summaries(rows: list[TenantSummary], order: str) -> list[TenantSummary]:
    """Sort by one of `ORDERS`, which a leading "-" reverses. Any other order leaves the tree as it is."""
    key = ORDERS.get(order.removeprefix("-"))
    if not key:
        return rows
    known = sorted((row for row in rows if key(row) is not None), key=key, reverse=order.startswith("-"))
    return known + [row for row in rows if key(row) is None]


def list_deleted(access: Access) -> list[Tenant]:
    """Return the deleted tenants that have a receipt of their own, and not only their parent's, latest first."""
    tenants = list_accessible_tenants(access, Permission.MANAGE, deleted=True)
    tombstones = (tenant for tenant in tenants if tenant.deleted_at)
    alone = (tenant for tenant in tombstones if not (tenant.parent and tenant.parent.deleted_at == tenant.deleted_at))
    return sorted((tenant for tenant in alone if tree.manages_parent(access, tenant)), key=lambda tenant: -tenant.pk)


def build_usage_csv(access: Access) -> Iterator[str]:
    used = monthly_usage.list_by_month(access)
    rows = ((f"{row.month:%Y-%m}", row.tenant.path, row.tenant.name, row.calls, row.writes, row.errors) for row in used)
    header = ("month", "tenant", "name", "calls", "writes", "errors")
    return iter([spreadsheets.BOM, *spreadsheets.write_csv(header, rows)])


def _add_counts(rows: dict[Tenant, TenantSummary]) -> None:
    projects = {tenant.project for tenant in rows if tenant.parent}
    found = {stored_count.project_id: stored_count for stored_count in TenantCount.objects.filter(project__in=projects)}
    for tenant, row in rows.items():
        row.stored_count = found.get(tenant.project.pk) if tenant.parent else None
        if not (row.stored_count and row.stored_count.counted_at):
            continue
        row.stored_count.project = tenant.project
        row.totals = counts.get_counts(row.stored_count, tenant.app_id)
        row.active_at = row.totals.written_at
        own_memories = row.totals.memories
        if not tenant.app_id:
            apps = {app.slug for app in rows if app.parent_id == tenant.pk}
            by_app = {app_id: AppCounts(**counts) for app_id, counts in row.stored_count.apps.items()}
            own_memories -= sum(app_counts.memories for app_id, app_counts in by_app.items() if app_id in apps)
            row.strays = [(name, by_app[name]) for name in sorted(by_app.keys() - apps) if by_app[name].memories]
            if tenant.org in rows:
                _add_to_org(rows[tenant.org], row.totals)
        quota = tenant.policy("memory_quota")
        if quota:
            row.uses.append(QuotaUse("memories", own_memories, quota))


def _add_to_org(org: TenantSummary, added: AppCounts) -> None:
    total = org.totals or AppCounts()
    org.totals = AppCounts(total.memories + added.memories, total.people + added.people, total.exact and added.exact)
    org.active_at = _pick_latest(org.active_at, added.written_at)


def _add_keys(rows: dict[Tenant, TenantSummary]) -> None:
    now = timezone.now()
    by_pk = {tenant.pk: tenant for tenant in rows}
    soon = Q(revoked_at=None, rotated=False, expires_at__range=(now, now + EXPIRING))
    keys = Key.objects.filter(agent__tenant__in=by_pk).values_list("agent__tenant").order_by()
    for pk, used_at, expiring in keys.annotate(Max("last_used_at"), soon=Count("pk", filter=soon)):
        for row in (rows[above] for above in by_pk[pk].lineage if above in rows):
            row.active_at = _pick_latest(row.active_at, used_at)
            row.expiring += expiring


def _pick_latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)
