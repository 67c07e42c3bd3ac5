"""Words a person's download as a page to read, in their language."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any

from django.utils.translation import gettext

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import clean_fields
from memadmin.core.access import THE_PERSON
from memadmin.privacy.access import self_service
from memadmin.privacy.portal.own_memories import describe_content


def describe_export(document: dict[str, Any]) -> dict[str, Any]:
    """Return the context of `portal/export.html`, from an export's JSON."""
    rows = [row for group in document["other_data"] for row in group["rows"]]
    earlier = defaultdict(list)
    for row in rows:
        if text := (row.get("before") or {}).get("memory"):
            earlier[row["memory_key"]].append(text)
    memories = [
        {
            "text": row["memory"] or describe_content(row["content"]),
            "at": datetime.fromisoformat(row["created_at"]),
            "is_in_use": _is_in_use(row),
            "earlier": earlier[row["memory_key"]],
        }
        for row in document["memories"]
    ]
    return {
        "reference": document["reference"],
        "made_at": datetime.fromisoformat(document["made_at"]),
        "names": list(
            dict.fromkeys(row[name] for row in rows for name in ("name", "email", "user_id") if row.get(name))
        ),
        "memories": memories,
        "readers": _count_reads(document["readers"]).items(),
        "not_included": gettext(self_service.NOT_INCLUDED),
    }


def _is_in_use(row: dict[str, Any]) -> bool:
    names = ("created_at", "updated_at", "lifecycle_state", "expiration_date", "expires_at")
    memory = Memory(project_id=0, id="", **clean_fields({name: row[name] for name in names}))
    return memory.is_current and not memory.expired


def _count_reads(readers: list[dict[str, Any]]) -> dict[tuple[date, str], int]:
    counts: dict[tuple[date, str], int] = defaultdict(int)
    for row in readers:
        if row["agent"]:
            who = gettext("AI agent: %(name)s") % {"name": row["who"]}
        else:
            who = gettext("You") if row["who"] == THE_PERSON.label else gettext("Our staff")
        counts[date.fromisoformat(row["day"]), who] += row["times"]
    return dict(counts)
