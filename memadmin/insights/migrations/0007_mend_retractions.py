"""Mends the retractions that were guessed from a reason code, and from word stems alone.

It only deletes and marks rows, and reads no language, so that later changes to the detectors cannot change what it
does. `corrections.rechecking` finishes what it marks.
"""

import re
from datetime import timedelta
from typing import Any

from django.db import migrations

_RULE = re.compile(r"RULE-\d+")
_ABOUT = ("handle", "project_id", "app_id", "person", "actor", "actor_label", "at")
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
        columns: dict[str, Any] = {"copies": {}, "reread": bool(row.text)}
        if row.text and not row.correction:
            columns["rival"] = _kept_instead(row, later)
        retractions.filter(pk=pk).update(**columns)
    _propose_missing(apps.get_model("memories", "Revision").objects.using(alias), retractions)


def _propose_missing(revisions: Any, retractions: Any) -> None:
    """Add a row for each correction of something untrue that has none. With no hashes, it holds nothing yet."""
    corrections = revisions.filter(action="memory.corrected", reason__in=["wrong", "outdated"]).exclude(person="")
    for revision in corrections.order_by("pk").iterator():
        text, correction = revision.before.get("memory"), revision.after.get("memory")
        if text and correction and not retractions.filter(handle=revision.handle, text=text).exists():
            about = {name: getattr(revision, name) for name in _ABOUT}
            retractions.create(**about, text=text, correction=correction, copies={}, reread=True)


def _is_retention(event: Any) -> bool:
    """Staff could type such a ticket into a bulk delete, whose events name their batch."""
    by_rule = _RULE.fullmatch(event.details.get("ticket", "")) and event.details.get("reason") == "outdated"
    return event.action == "memory.deleted" and bool(by_rule) and "batch" not in event.details


def _kept_instead(row: Any, later: Any) -> str:
    decisions = (event for event in later.filter(action="memory.reviewed") if event.details.get("decision") == "kept")
    return next((handle for event in decisions for handle in event.memories if handle != row.handle), "")


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0006_retracted_wordings"),
        ("memories", "0011_choice_to_retract"),
        ("trail", "0004_outcome_index"),
    ]

    operations = [migrations.RunPython(mend, migrations.RunPython.noop)]
