"""A span of each day, in UTC, for maintenance."""

from dataclasses import dataclass
from datetime import time


@dataclass(frozen=True)
class DailyWindow:
    start: time
    end: time  # Before `start`, if it spans midnight.

    @classmethod
    def parse(cls, text: str) -> "DailyWindow":
        """Read a window like 03:00-05:00, or raise ValueError."""
        start, end = (time.fromisoformat(part.strip()) for part in text.split("-"))
        return cls(start, end)
