"""How erasure and the access export treat this package's tables and files. See `people.data_registry`."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from django.utils import timezone

from memadmin.core.times import to_iso
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.overview import rollups
from memadmin.insights.overview.models import OverviewCount
from memadmin.insights.review import detection
from memadmin.insights.review.models import HAS_WRITE, ReviewItem, Scan
from memadmin.insights.surveys.models import Survey
from memadmin.insights.undo.models import Rollback, RollbackEntry
from memadmin.memories.models import Trashed
from memadmin.memories.write.loose_text import rewrite_fields
from memadmin.people.data_registry import DataSource, LooseText, Rewrite, TableOrStorage


def _export_retraction(row: Retraction) -> dict[str, Any]:
    texts = {"retracted": row.text or None, "corrected_to": row.correction or None}
    return {"memory_key": row.handle, "at": to_iso(row.at), "by": row.actor, **texts}


def _export_item(row: ReviewItem) -> dict[str, Any]:
    fields = {"kind": row.detector or row.kind, "dismissed": row.dismissed, "held": row.snapshot}
    return {"memory_keys": row.handles, "at": to_iso(row.at), **fields}


def _purge(handles: Sequence[str]) -> None:
    """Drop the items about these memories, and the withheld writes that would bring their words back.

    When a retracted memory merely ages out of the trash, a write that repeats it keeps its own time to be decided.
    """
    items = ReviewItem.objects.filter(Q(handle__in=handles) | Q(other__in=handles))
    items.exclude(kind__in=ReviewItem.WRITE_KINDS).delete()
    aged_out = Trashed.objects.filter(handle__in=handles, purge_at__lte=timezone.now()).values("handle")
    repeats = Q(handle__in=handles) & ~Q(handle__in=aged_out)
    ReviewItem.objects.filter(HAS_WRITE, repeats | Q(other__in=handles)).delete()


def _redact(handle: str, rewrite: Rewrite) -> None:
    for item in ReviewItem.objects.filter(Q(handle=handle) | Q(other=handle), HAS_WRITE):
        ReviewItem.objects.filter(pk=item.pk).update(snapshot=rewrite_fields(item.snapshot or {}, rewrite))


DATA_SOURCES: list[DataSource] = [
    DataSource(
        "Review items and withheld writes",
        (ReviewItem,),
        lambda subject: subject.rows(ReviewItem),
        _export_item,
        purge=_purge,
        redact=_redact,
        outlives_memories=True,
        loose=LooseText(("snapshot",)),
        unlink=detection.separate_people,
    ),
    DataSource(
        "Retracted facts",
        (Retraction,),
        lambda subject: subject.rows(Retraction),
        _export_retraction,
        purge=retractions.drop_text,
        redact=retractions.redact,
        outlives_memories=True,
    ),
    rollups.DATA_SOURCE,
]
EXEMPT_STORES: dict[str, tuple[TableOrStorage, ...]] = {
    "It only says how far the review queue has read.": (Scan,),
    "They hold only private keys, times and codes.": (RollbackEntry, Rollback),
    "They only say when a project was counted.": (OverviewCount, Survey),
}
