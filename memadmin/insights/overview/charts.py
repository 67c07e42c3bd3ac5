"""Lays out the SVG charts. Lengths are percentages, so a chart fits any width and its text never scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

THINNEST = 1.5  # So that one among thousands still shows.


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str  # The value in words.
    url: str  # Its rows.
    length: float = 0


@dataclass(frozen=True)
class ColumnChart:
    bars: list[Bar]
    top: int  # Of the scale.

    @property
    def middle(self) -> int:
        return self.top // 2

    @property
    def width(self) -> float:
        return 100 / len(self.bars)

    @property
    def placed(self) -> list[tuple[float, float, Bar]]:
        """Each bar, after its left and upper edges."""
        return [(place * self.width, 100 - bar.length, bar) for place, bar in enumerate(self.bars)]


def build_column_chart(bars: Sequence[Bar]) -> ColumnChart:
    highest = max(bar.value for bar in bars)
    top = next(tick for power in count() for step in (2, 4, 6, 8, 10) if (tick := step * 10**power) >= highest)
    return ColumnChart(scale_bars(bars, top), top)


def scale_bars(bars: Sequence[Bar], full: float | None = None) -> list[Bar]:
    """Against `full`, or else the longest."""
    full = full or max((bar.value for bar in bars), default=0)
    return [replace(bar, length=max(100 * bar.value / full, THINNEST) if bar.value else 0) for bar in bars]
