"""Judges one agent's counts against its own past. It needs no database, so that made-up traffic can measure it.

Each rule returns what is wrong, or None. It is told since when its alert has been open, and then asks less to keep it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from memadmin.agents.models import Traffic
from memadmin.notifications.alerts.models import AlertKind

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
WEEK = timedelta(days=7)
SHORTEST_SILENCE = timedelta(minutes=30)

_SAMPLE = 20  # Fewer calls than this say nothing.
_DEVIATIONS = 6  # A share is judged thousands of times a week, so chance must be far out of the question.
_BUSY_CALLS = 30
_BURST_SPANS = 3
_BURST_FACTOR = 3
_BURST_SHARE = 0.05  # With no past to compare with, less than this share of the calls is taken for usual.

Span = Any  # A row of `Traffic`, or anything with its fields.


@dataclass(frozen=True)
class TrafficHistory:
    now: datetime
    recent: Sequence[Span]  # The last hour, oldest first. A span with no call is left out.
    read: Callable[[datetime, datetime], Sequence[Span]]  # The spans that start from one time until before another.


@dataclass(frozen=True)
class Anomaly:
    summary: str
    since: datetime


def find_failing_calls(history: TrafficHistory, open_since: datetime | None) -> Anomaly | None:
    spans = _take_latest(history.recent, "calls", 5 * _SAMPLE if open_since else _SAMPLE)
    errors, calls = _add_up(spans, "errors"), _add_up(spans, "calls")
    if errors < (1 if open_since else _SAMPLE // 2) or errors < calls * (0.1 if open_since else 0.25):
        return None
    since = open_since or spans[0].start
    if not (open_since or _is_unusual(history, since, "errors", "calls", errors, calls, always=0.9, assumed=0.02)):
        return None
    if open_since and errors / calls < min(_get_usual_share(history, since, "errors", "calls") or 0, 0.7) + 0.1:
        return None
    return Anomaly(f"{errors:,} of its last {calls:,} calls failed.", since)


def find_empty_recalls(history: TrafficHistory, open_since: datetime | None) -> Anomaly | None:
    spans = _take_latest(history.recent, "recalls", 3 * _SAMPLE if open_since else _SAMPLE)
    if open_since and _add_up(spans, "recalls") < _SAMPLE:  # A quiet night mends nothing.
        spans = _take_latest(history.read(history.now - 3 * DAY, history.now), "recalls", _SAMPLE)
    empty, recalls = _add_up(spans, "empty_recalls"), _add_up(spans, "recalls")
    if not empty or empty < recalls * (0.3 if open_since else 0.5) or (recalls < _SAMPLE and not open_since):
        return None
    since = open_since or spans[0].start
    if open_since:
        usual = _get_usual_share(history, since, "empty_recalls", "recalls")
        is_wrong = empty / recalls >= (0.8 if usual is None else min(usual + 0.15, 0.9))
    else:
        is_wrong = _is_unusual(history, since, "empty_recalls", "recalls", empty, recalls, always=1, assumed=0.98)
    return Anomaly(f"{empty:,} of its last {recalls:,} recalls found nothing.", since) if is_wrong else None


def find_burst(
    field: str, least: int, noun: str, history: TrafficHistory, open_since: datetime | None
) -> Anomaly | None:
    """Find a quarter of an hour with several times more than any in the day before. A nightly clean-up is none."""
    start = Traffic.get_start(history.now) - (_BURST_SPANS - 1) * Traffic.SPAN
    spans = [span for span in history.recent if span.start >= start and getattr(span, field)]
    count = _add_up(spans, field)
    if count < (least // 2 if open_since else least):
        return None
    since = open_since or spans[0].start
    past = history.read(since - DAY - HOUR, since)
    if len(past) < _BURST_SPANS and count < _add_up(spans, "calls") * _BURST_SHARE:
        return None
    earlier = [span for span in past if getattr(span, field)]
    windows = (
        [
            span
            for span in earlier[place : place + _BURST_SPANS]
            if span.start - first.start < _BURST_SPANS * Traffic.SPAN
        ]
        for place, first in enumerate(earlier)
    )
    most = max((_add_up(window, field) for window in windows), default=0)
    if count < most * (1.5 if open_since else _BURST_FACTOR):
        return None
    return Anomaly(f"{noun.format(count)} within a quarter of an hour.", since)


def find_silence(history: TrafficHistory, last_call_at: datetime, *, is_open: bool) -> Anomaly | None:
    """Find no calls in hours when there are usually many. Nights and weekends are learned from earlier days."""
    silent_for = history.now - last_call_at
    if not SHORTEST_SILENCE <= silent_for < WEEK:
        return None
    anomaly = Anomaly("It is usually busy at this time, and has made no call for half an hour or more.", last_call_at)
    if is_open:
        return anomaly
    end = Traffic.get_start(history.now)
    start = max(Traffic.get_start(last_call_at) + Traffic.SPAN, end - 3 * HOUR)
    if history.read(end - Traffic.LIFETIME, start - WEEK + Traffic.SPAN):
        shifts = [WEEK]
    else:  # In its first week, it must have been busy on each day. On its first day, just before.
        oldest = history.read(end - WEEK, start - DAY + Traffic.SPAN)[:1]
        days = (start - oldest[0].start) // DAY if oldest else 0
        shifts = [DAY * day for day in range(1, days + 1)] or [end - start, 2 * (end - start)]
    return anomaly if all(_is_busy(history, start - shift, end - shift) for shift in shifts) else None


RULES: dict[AlertKind, Callable[[TrafficHistory, datetime | None], Anomaly | None]] = {
    AlertKind.FAILING_CALLS: find_failing_calls,
    AlertKind.EMPTY_RECALLS: find_empty_recalls,
    AlertKind.JUNK: partial(find_burst, "junk", 10, "It stored {:,} memories that look like junk"),
    AlertKind.DELETES: partial(find_burst, "deletes", 50, "It deleted {:,} memories"),
}


def _is_busy(history: TrafficHistory, start: datetime, end: datetime) -> bool:
    spans = history.read(start, end)
    return _add_up(spans, "calls") >= _BUSY_CALLS and len(spans) >= 0.75 * ((end - start) / Traffic.SPAN)


def _is_unusual(
    history: TrafficHistory,
    since: datetime,
    part: str,
    whole: str,
    count: int,
    total: int,
    *,
    always: float,
    assumed: float,
) -> bool:
    """Return whether a share is far above that of the day before. With no past, `assumed` is taken for usual."""
    usual = _get_usual_share(history, since, part, whole)
    if usual is None or usual >= 0.99:  # If nothing has ever worked, there is no jump to wait for.
        if count >= total * always:
            return True
        usual = assumed if usual is None else usual
    usual = min(max(usual, 0.02), 0.98)
    is_far = (count - total * usual) / math.sqrt(total * usual * (1 - usual)) >= _DEVIATIONS
    return is_far and count / total >= usual + 0.2


def _get_usual_share(history: TrafficHistory, before: datetime, part: str, whole: str) -> float | None:
    spans = history.read(before - 3 * DAY, before)
    total = _add_up(spans, whole)
    return _add_up(spans, part) / total if total >= 2 * _SAMPLE else None


def _take_latest(spans: Sequence[Span], field: str, least: int) -> Sequence[Span]:
    """Return the fewest latest spans that together count `least`, or else all of them."""
    total = 0
    for place in reversed(range(len(spans))):
        total += getattr(spans[place], field)
        if total >= least:
            return spans[place:]
    return spans


def _add_up(spans: Sequence[Span], field: str) -> int:
    return sum(getattr(span, field) for span in spans)
