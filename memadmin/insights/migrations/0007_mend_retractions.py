"""Mends the retractions that were guessed from a reason code, and from word stems alone.

It calls no backend. The held writes that it marks are stored by `corrections.rechecking`.
"""

import re
from datetime import timedelta
from typing import Any

from django.db import migrations

from memadmin.insights.corrections import hashing
from memadmin.insights.detectors.relearning import Retracted

_RULE = re.compile(r"RULE-\d+")
_ONE_TRANSACTION = timedelta(minutes=5)


def mend(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    retractions = apps.get_model("insights", "Retraction").objects.using(alias)
    items = apps.get_model("insights", "Item").objects.using(alias)
    events = apps.get_model("trail", "Event").objects.using(alias).filter(outcome="done")
    items.filter(kind="relearned", dismissed=False, retraction__isnull=False).update(recheck=True)
    for pk in list(retractions.values_list("pk", flat=True)):
        row = retractions.get(pk=pk)
        # The audit log is asked, since a memory's revisions go when the trash is emptied.
        later = events.filter(mentions__ref=row.handle, actor=row.actor, at__range=(row.at, row.at + _ONE_TRANSACTION))
        causes = list(later.filter(action__in=["memory.corrected", "memory.deleted"]).order_by("at", "pk")[:1])
        if causes and _is_retention(causes[0]):
            items.filter(retraction=pk, dismissed=True).delete()
            row.delete()
            continue
        columns: dict[str, Any] = {"copies": {}}
        if row.text:
            columns |= hashing.to_columns(_read_again(row))
        if row.text and not row.correction:
            columns["rival"] = _kept_instead(row, later)
        retractions.filter(pk=pk).update(**columns)


def _is_retention(event: Any) -> bool:
    """Staff could type such a ticket into a bulk delete, whose events name their batch."""
    by_rule = _RULE.fullmatch(event.details.get("ticket", "")) and event.details.get("reason") == "outdated"
    return event.action == "memory.deleted" and bool(by_rule) and "batch" not in event.details


def _read_again(row: Any) -> Retracted:
    if row.correction:
        return hashing.hashed(row.project_id, row.text, row.correction)
    return hashing.rehashed(row.project_id, row.text, "", hashing.from_row(row))


def _kept_instead(row: Any, later: Any) -> str:
    decisions = (event for event in later.filter(action="memory.reviewed") if event.details.get("decision") == "kept")
    return next((handle for event in decisions for handle in event.memories if handle != row.handle), "")


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0006_retracted_wordings"),
        ("trail", "0004_outcome_index"),
    ]

    operations = [migrations.RunPython(mend, migrations.RunPython.noop)]
