"""A span of each day, in UTC, for maintenance."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class DailyWindow:
    start: time
    end: time  # Before `start`, if it spans midnight.

    @classmethod
    def parse(cls, text: str) -> "DailyWindow":
        """Read a window like 03:00-05:00, or raise ValueError."""
        start, end = (time.fromisoformat(part.strip()) for part in text.split("-"))
        if start.tzinfo or end.tzinfo or start == end:
            raise ValueError("A window needs two different times, with no zone.")
        return cls(start, end)

    def is_open(self, moment: datetime) -> bool:
        clock = moment.astimezone(UTC).time()
        if self.start < self.end:
            return self.start <= clock < self.end
        return clock >= self.start or clock < self.end

    def get_last_start(self, moment: datetime) -> datetime:
        """Return when the window last opened, at or before this moment."""
        start = datetime.combine(moment.astimezone(UTC).date(), self.start, UTC)
        return start if start <= moment else start - _DAY

    def get_next_start(self, moment: datetime) -> datetime:
        return self.get_last_start(moment) + _DAY
