"""Counts the calls that memadmin makes to each project's Mem0, by month. `activity` gathers the counts."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Literal, NamedTuple

from django.db import transaction
from django.db.models import F

from memadmin.agents.models import BackendUsage
from memadmin.core.access import Access, Permission
from memadmin.tenants.models import Tenant

MONTHS_SHOWN = 12

CallKind = Literal["adds", "retrievals", "others"]

# Only a path's end is matched, since a base URL may have a path of its own.
_ADD = re.compile(r"POST .*/memories(/add/)?")
_RETRIEVAL = re.compile(r"POST .*/(memories/|search/?)|GET .*/memories(/[^/]+(/history)?)?/?")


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


def add_calls(counts: Mapping[CallCounterKey, int]) -> None:
    projects = set(Tenant.objects.filter(pk__in={key.project_id for key in counts}).values_list("pk", flat=True))
    if not projects:
        return
    with transaction.atomic():
        for key, count in counts.items():
            if key.project_id in projects:
                row, _ = BackendUsage.objects.get_or_create(project_id=key.project_id, month=key.month)
                BackendUsage.objects.filter(pk=row.pk).update(**{key.kind: F(key.kind) + count})


def list_by_month(access: Access, project: Tenant) -> list[BackendUsage]:
    """Return the latest months in which a call was made, newest first."""
    access.require(Permission.MANAGE, project.parts)
    return list(BackendUsage.objects.filter(project=project).order_by("-month")[:MONTHS_SHOWN])
