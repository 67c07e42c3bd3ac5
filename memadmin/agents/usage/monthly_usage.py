"""Counts what each project's and app's keys did, by month."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from django.db.models import F, QuerySet
from django.utils import timezone

from memadmin.agents.models import Usage
from memadmin.core.access import Access, Permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants


@dataclass
class UsageCounts:
    calls: int = 0
    writes: int = 0
    errors: int = 0


def get_month(moment: datetime) -> date:
    return moment.astimezone(UTC).date().replace(day=1)


def list_by_month(access: Access) -> list[Usage]:
    """Return the usage, newest month first. A project's row counts its own keys, and not its apps'."""
    return list(_get_managed_usage(access).select_related("tenant__parent__parent").order_by("-month", "tenant__path"))


def get_current_usage(access: Access) -> dict[Tenant, Usage]:
    """Return this month's usage for every project and app, even one that has made no call."""
    month = get_month(timezone.now())
    counted = {row.tenant_id: row for row in _get_managed_usage(access).filter(month=month)}
    tenants = (tenant for tenant in list_accessible_tenants(access, Permission.MANAGE) if tenant.parent)
    return {tenant: counted.get(tenant.pk) or Usage(tenant=tenant, month=month) for tenant in tenants}


def add_usage(tenant_id: int, month: date, counts: UsageCounts) -> None:
    row, _ = Usage.objects.get_or_create(tenant_id=tenant_id, month=month)
    Usage.objects.filter(pk=row.pk).update(**{name: F(name) + count for name, count in vars(counts).items()})


def _get_managed_usage(access: Access) -> QuerySet[Usage]:
    access.require(Permission.MANAGE)
    return Usage.objects.filter(tenant__in=list_accessible_tenants(access, Permission.MANAGE, deleted=True))
