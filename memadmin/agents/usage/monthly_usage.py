"""Counts by month what each tenant's keys did, and the calls to each project's Mem0. `activity` gathers the counts."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple

from django.db.models import F, QuerySet
from django.utils import timezone

from memadmin.agents.models import BackendUsage, Usage
from memadmin.core.access import Access, Permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants, select_accessible_tenants

MONTHS_SHOWN = 12

CallKind = Literal["adds", "retrievals", "others"]

# Only a path's end is matched, since a base URL may have a path of its own.
_ADD = re.compile(r"POST .*/memories(/add/)?")
_RETRIEVAL = re.compile(r"POST .*/(memories/|search/?)|GET .*/memories(/[^/]+(/history)?)?/?")


@dataclass
class UsageCounts:
    calls: int = 0
    writes: int = 0
    errors: int = 0


def get_month(moment: datetime) -> date:
    return moment.astimezone(UTC).date().replace(day=1)


def list_by_month(access: Access) -> list[Usage]:
    """Return the usage, newest month first. A project's row counts its own keys, and not its apps'."""
    return list(select_usage(access).select_related("tenant__parent__parent").order_by("-month", "tenant__path"))


def get_current_usage(access: Access) -> dict[Tenant, Usage]:
    """Return this month's usage for every project and app, even one that has made no call."""
    month = get_month(timezone.now())
    counted = {row.tenant_id: row for row in select_usage(access).filter(month=month)}
    tenants = (tenant for tenant in list_accessible_tenants(access, Permission.DEVELOP) if tenant.parent)
    return {tenant: counted.get(tenant.pk) or Usage(tenant=tenant, month=month) for tenant in tenants}


def add_usage(tenant_id: int, month: date, counts: UsageCounts) -> None:
    row, _ = Usage.objects.get_or_create(tenant_id=tenant_id, month=month)
    Usage.objects.filter(pk=row.pk).update(**{name: F(name) + count for name, count in vars(counts).items()})


def select_usage(access: Access) -> QuerySet[Usage]:
    access.require(Permission.DEVELOP)
    return Usage.objects.filter(tenant__in=select_accessible_tenants(access, Permission.DEVELOP, deleted=True))


class CallCounterKey(NamedTuple):
    project_id: int
    month: date
    kind: CallKind


def classify_call(method: str, path: str) -> CallKind:
    """Return how Mem0's plans count a call. Every read of memories is taken for a retrieval."""
    call = f"{method} {path}"
    if _ADD.fullmatch(call):
        return "adds"
    return "retrievals" if _RETRIEVAL.fullmatch(call) else "others"


def add_mem0_calls(key: CallCounterKey, count: int) -> None:
    if Tenant.objects.filter(pk=key.project_id).exists():
        row, _ = BackendUsage.objects.get_or_create(project_id=key.project_id, month=key.month)
        BackendUsage.objects.filter(pk=row.pk).update(**{key.kind: F(key.kind) + count})


def list_mem0_calls(access: Access, project: Tenant) -> list[BackendUsage]:
    """Return the latest months in which a call was made, newest first."""
    access.require(Permission.MANAGE, project.parts)
    return list(BackendUsage.objects.filter(project=project).order_by("-month")[:MONTHS_SHOWN])
