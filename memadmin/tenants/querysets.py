"""Ties tenants to their audit chains in SQL, so that one query can tell in which of them something has happened."""

from typing import Any

from django.db.models import BigIntegerField, Case, CharField, F, Func, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Cast, Coalesce, Concat

from memadmin.tenants.models import Tenant
from memadmin.trail.models import Chain


def select_projects() -> QuerySet[Tenant]:
    """Return the projects that have not been deleted."""
    return Tenant.objects.filter(parent__isnull=False, parent__parent=None, deleted_at=None)


def annotate_chain_names(tenants: QuerySet[Tenant]) -> QuerySet[Any]:
    """Give each tenant `chain_name`, which is its `chain`."""
    level = Case(
        When(parent=None, then=Value("org:")), When(parent__parent=None, then=Value("project:")), default=Value("app:")
    )
    return tenants.annotate(chain_name=Concat(level, Cast("pk", CharField())))


def annotate_event_counts(projects: QuerySet[Tenant]) -> QuerySet[Any]:
    """Give each project `event_count`, the length of its own chain and its apps'. Every change in it adds to that."""
    members = annotate_chain_names(Tenant.objects.filter(Q(pk=OuterRef("pk")) | Q(parent=OuterRef("pk"))))
    lengths = members.annotate(length=Subquery(Chain.objects.filter(name=OuterRef("chain_name")).values("length")))
    total = lengths.order_by().values(total=Func(F("length"), function="SUM"))
    return projects.annotate(event_count=Coalesce(Subquery(total), 0, output_field=BigIntegerField()))
