"""A measure's rows: what memadmin took, what it is compared with, and any ratio that it should reach."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

HEAD = "| Measure | memadmin | Against | Ratio | Target | |\n|---|--:|---|--:|---|---|"


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    against: str
    theirs: float
    unit: str
    at_most: float = 0  # The target for ours / theirs. A row with neither only compares.
    at_least: float = 0

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def has_target(self) -> bool:
        return bool(self.at_most or self.at_least)

    @property
    def met(self) -> bool:
        return self.at_least <= self.ratio <= (self.at_most or math.inf)

    @property
    def margin(self) -> float:
        """How many times better than its target it is."""
        return self.at_most / self.ratio if self.at_most else self.ratio / self.at_least

    def __str__(self) -> str:
        figures = f"{self.ours:,.1f} {self.unit} | {self.against}: {self.theirs:,.1f} | {self.ratio:.2f}"
        if not self.has_target:
            return f"| {self.what} | {figures} | | |"
        target = f"≤ {self.at_most:g}" if self.at_most else f"≥ {self.at_least:g}"
        return f"| {self.what} | {figures} | {target} | {'met' if self.met else '**missed**'} |"


def chart(rows: Sequence[Row]) -> str:
    """An SVG with a bar for each row's margin, on a log scale. Of rows that share a name before ":", the worst."""
    worst: dict[str, Row] = {}
    for row in (row for row in rows if row.has_target):
        name = f"{row.what.partition(':')[0]} ({row.against})"
        worst[name] = min(worst.get(name, row), row, key=lambda each: each.margin)
    zero, doubling, step = 610, 60, 22
    height = 50 + step * len(worst)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" font-family="sans-serif" font-size="13">',
        f'<rect width="860" height="{height}" fill="#fff"/>',
        f'<text x="{zero - 8}" y="20" text-anchor="end">← short of its target</text>',
        f'<text x="{zero + 8}" y="20">beyond it →</text>',
    ]
    for place, (name, row) in enumerate(worst.items()):
        y, length = 34 + step * place, doubling * max(-2, min(3, math.log2(row.margin)))
        left, colour = zero + min(length, 0), "#0f766e" if row.met else "#b91c1c"
        parts += [
            f'<text x="12" y="{y + 12}">{escape(name)}</text>',
            f'<rect x="{left:.0f}" y="{y}" width="{abs(length):.0f}" height="15" fill="{colour}"/>',
            f'<text x="{zero + max(length, 0) + 6:.0f}" y="{y + 12}">{row.margin:.2f}×</text>',
        ]
    return "\n".join([*parts, f'<path d="M{zero} 8V{height - 8}" stroke="#333"/>', "</svg>\n"])
