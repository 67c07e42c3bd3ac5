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
    url: str  # The list of the rows that it counts.
    length: float = 0


class ColumnChart:
    """Upright bars on a scale that ends at a round number, `top`."""

    def __init__(self, bars: Sequence[Bar]) -> None:
        highest = max(bar.value for bar in bars)
        ticks = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
        self.top = next(tick for tick in ticks if tick >= highest)
        self.middle = self.top // 2
        self.bars = scale_bars(bars, self.top)
        self.width = 100 / len(bars)
        # Each bar's left edge, its upper edge, and the bar.
        self.placed = [(index * self.width, 100 - bar.length, bar) for index, bar in enumerate(self.bars)]


def scale_bars(bars: Sequence[Bar], full: float | None = None) -> list[Bar]:
    """Return the bars with their lengths relative to `full`, or else to the longest."""
    full = full or max((bar.value for bar in bars), default=0)
    return [replace(bar, length=max(100 * bar.value / full, THINNEST) if bar.value else 0) for bar in bars]
