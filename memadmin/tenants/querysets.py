"""Ties tenants to their audit chains in SQL, so that one query can tell in which of them something has happened."""

from typing import Any

from django.db.models import BigIntegerField, F, Func, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from memadmin.tenants.models import Tenant, build_chain_name
from memadmin.trail.models import Chain


def annotate_chain_names(tenants: QuerySet[Tenant]) -> QuerySet[Any]:
    """Give each tenant `chain_name`, which is its `chain`."""
    return tenants.annotate(chain_name=build_chain_name())


def annotate_event_counts(projects: QuerySet[Tenant]) -> QuerySet[Any]:
    """Give each project `event_count`, the length of its own chain and its apps'. Every change in it adds to that."""
    members = annotate_chain_names(Tenant.objects.filter(Q(pk=OuterRef("pk")) | Q(parent=OuterRef("pk"))))
    lengths = members.annotate(length=Subquery(Chain.objects.filter(name=OuterRef("chain_name")).values("length")))
    total = lengths.order_by().values(total=Func(F("length"), function="SUM"))
    return projects.annotate(event_count=Coalesce(Subquery(total), 0, output_field=BigIntegerField()))
