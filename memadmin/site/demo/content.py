"""Reads the demo's made-up content from `data/`, and dates it back from today."""

import tomllib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.utils import timezone

DATA = Path(__file__).with_name("data")

TRIPS = "larkspur/concierge/trips"
FIRNBAHN = "larkspur/concierge/firnbahn"
_LATER = ("updated", "corrected", "feedback", "deleted")


@dataclass(frozen=True)
class DemoMemory:
    row: dict[str, Any]  # Named as in an export.
    later: dict[str, Any]  # What then happens to it.


def load_file(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))


def list_memories(name: str) -> Iterator[list[DemoMemory]]:
    """Yield an app's memories, a person at a time."""
    app = load_file(name)
    for person in app["people"]:
        yield [_build_memory(app["agent"], person, index, *line) for index, line in enumerate(person["memories"])]


def _build_memory(
    agent: str, person: dict[str, Any], index: int, days: int, category: str, text: str, more: dict | None = None
) -> DemoMemory:
    row = dict(more or {})
    later = {name: row.pop(name) for name in _LATER if name in row}
    user_id = person.get("user_id")
    row = {"memory": text, "user_id": user_id, "agent_id": agent, "categories": [category]} | row
    # The time of day is arbitrary, but the same for one person's day, so that it reads as one conversation.
    morning = timezone.now().replace(hour=7, minute=0, second=0, microsecond=0) - timedelta(days=days)
    seconds = zlib.crc32(f"{user_id} {days}".encode()) % (14 * 60 * 60)
    row["created_at"] = morning + timedelta(seconds=seconds, minutes=2 * index)
    row["metadata"] = person.get("metadata", {}) | row.get("metadata", {})
    if "expires_in" in row:
        end = timezone.now() + timedelta(days=row.pop("expires_in"))
        row |= {"expires_at": end} if "namespace" in row else {"expiration_date": end.date()}
    return DemoMemory(row, later)
