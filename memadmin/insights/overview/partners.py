"""Breaks the overview's figures down by partner: each app, and what a project has outside its apps."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.db.models import Case, F, Q, QuerySet, Sum, Value, When
from django.db.models.functions import Concat

from memadmin.agents.models import DailyErrors
from memadmin.backends.contract import By
from memadmin.insights.overview.models import Figure
from memadmin.memories.stores import Stores
from memadmin.memories.traces.models import DailyRecall
from memadmin.tenants.models import Tenant

MOST_SHOWN = 20


@dataclass(frozen=True)
class PartnerFigures:
    tenant: Tenant
    memories: int = 0
    written: int = 0
    recalls: int = 0
    empty_recalls: int = 0
    errors: int = 0


@dataclass(frozen=True)
class PartnerRanking:
    rows: list[PartnerFigures]
    has_more: bool


def rank_partners(
    stores: Stores,
    figures: QuerySet[Figure],
    recalls: QuerySet[DailyRecall],
    errors: QuerySet[DailyErrors],
    *,
    since: date,
) -> PartnerRanking:
    """Return the partners with the most errors, then the most recalls, then the most memories."""
    app_path = Case(When(app_id="", then=F("project__path")), default=Concat("project__path", Value("/"), "app_id"))
    by_path: list[QuerySet[Any, Any]] = [
        errors.values(path=F("agent__tenant__path")).annotate(errors=Sum("count")).order_by("-errors", "path"),
        recalls.values(path=F("tenant__path"))
        .annotate(recalls=Sum("count"), empty_recalls=Sum("empty"))
        .order_by("-recalls", "path"),
        figures.values(path=app_path)
        .annotate(
            memories=Sum("count", filter=Q(by=By.CLASS), default=0),
            written=Sum("count", filter=Q(by=By.DAY, value__gte=since.isoformat()), default=0),
        )
        .order_by("-memories", "path"),
    ]
    # There may be thousands, so only the leaders of each list are read.
    ranked = list(dict.fromkeys(row["path"] for rows in by_path for row in rows[: MOST_SHOWN + 1]))
    shown = ranked[:MOST_SHOWN]
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for rows in by_path:
        for row in rows.filter(path__in=shown):
            counts[row.pop("path")].update(row)
    tenants = stores.select_tenants().in_bulk(shown, field_name="path")
    partners = [PartnerFigures(tenants[path], **counts[path]) for path in shown if path in tenants]
    return PartnerRanking(partners, has_more=len(ranked) > MOST_SHOWN)
