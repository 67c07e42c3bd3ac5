"""Counts false alarms on made-up traffic, and how soon incidents raise theirs. Run `python -m benchmarks.alerts`."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple

import django
import numpy as np

START = datetime(2025, 3, 3, tzinfo=UTC)  # A Monday.
SPANS_A_DAY = 288
INCIDENTS = ("failing_calls", "empty_recalls", "silence", "junk", "deletes")
INCIDENT_SPANS = 24
SEEDS = 10
DAYS = 14


class Span(NamedTuple):
    start: datetime
    calls: int
    errors: int
    recalls: int
    empty_recalls: int
    junk: int
    deletes: int


@dataclass(frozen=True)
class Profile:
    rate: Callable[[datetime], float]  # Calls in five minutes.
    errors: float = 0.01
    empty: float = 0.15
    nightly_deletes: int = 0


def follow_the_sun(at: datetime) -> float:
    return 60 + 55 * np.sin((at.hour + at.minute / 60 - 8) / 24 * 2 * np.pi)


PROFILES = {
    "steady": Profile(lambda at: 50),
    "busy": Profile(lambda at: 2000),
    "quiet": Profile(lambda at: 0.7),
    "day and night": Profile(follow_the_sun),
    "office hours": Profile(lambda at: 40 * (at.weekday() < 5 and 9 <= at.hour < 17)),
    "many new people": Profile(lambda at: 50, errors=0.1, empty=0.6),
    "nightly clean-up": Profile(lambda at: 50, nightly_deletes=300),
}


def draw_span(profile: Profile, at: datetime, random: np.random.Generator, incident: str) -> Span:
    calls = 0 if incident == "silence" else int(random.poisson(profile.rate(at)))
    errors = int(random.binomial(calls, 0.6 if incident == "failing_calls" else profile.errors))
    recalls = int(random.binomial(calls - errors, 0.6))
    empty = int(random.binomial(recalls, 1 if incident == "empty_recalls" else profile.empty))
    junk = int(random.binomial(calls, 0.3 if incident == "junk" else 0.001))
    deletes = int(random.binomial(calls, 0.01)) + 2 * calls * (incident == "deletes")
    deletes += profile.nightly_deletes * ((at.hour, at.minute) == (3, 0))
    return Span(at, calls, errors, recalls, empty, junk, deletes)


def simulate(profile: Profile, *, days: int, seed: int, incident: str = "") -> Iterator[tuple[str, datetime]]:
    """Yield the kind and time of each alert. An incident takes the two hours from noon of the last day."""
    from memadmin.notifications.alerts import evaluation, traffic_rules  # These need Django set up.

    random = np.random.default_rng(seed)
    spans: list[Span] = []
    opened: dict[str, datetime] = {}
    seen_at: dict[str, datetime] = {}

    def read(start: datetime, end: datetime) -> list[Span]:
        first, last = (bisect_left(spans, moment, key=lambda span: span.start) for moment in (start, end))
        return spans[first:last]

    for number in range(days * SPANS_A_DAY):
        at = START + timedelta(minutes=5 * number)
        is_incident = 0 <= number - (days - 0.5) * SPANS_A_DAY < INCIDENT_SPANS
        span = draw_span(profile, at, random, incident if is_incident else "")
        spans += [span] * bool(span.calls)
        now = at + timedelta(seconds=299)
        history = traffic_rules.TrafficHistory(now, read(now - traffic_rules.HOUR, now), read)
        found = {kind: rule(history, opened.get(kind)) for kind, rule in traffic_rules.RULES.items()}
        silence = traffic_rules.AlertKind.SILENCE
        last_call_at = spans[-1].start + timedelta(seconds=290) if spans else now
        found[silence] = traffic_rules.find_silence(history, last_call_at, is_open=silence in opened)
        for kind, anomaly in found.items():
            if anomaly:
                if kind not in opened:
                    opened[kind] = anomaly.since
                    yield kind, now
                seen_at[kind] = now
            elif kind in opened and (kind not in evaluation.FLICKERING or now - seen_at[kind] > evaluation.CALM):
                del opened[kind]


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memadmin.settings")
    django.setup()
    print(f"False alarms of {SEEDS} agents each, in {DAYS} days")
    for name, profile in PROFILES.items():
        alerts = [alert for seed in range(SEEDS) for alert in simulate(profile, days=DAYS, seed=seed)]
        first_week = Counter(str(kind) for kind, at in alerts if at < START + timedelta(days=7))
        print(f"{name}: {dict(first_week)} in the first week, {len(alerts) - first_week.total()} in the second")
    print("Incidents of two hours, in steady traffic")
    noon = START + timedelta(days=1.5)
    for incident in INCIDENTS:
        runs = [list(simulate(PROFILES["steady"], days=2, seed=seed, incident=incident)) for seed in range(SEEDS)]
        once = [run[0][1] - noon for run in runs if [kind for kind, _ in run] == [incident]]
        minutes = median(delay / timedelta(minutes=1) for delay in once) if once else float("nan")
        print(f"{incident}: one alert in {len(once)} of {SEEDS}, after {minutes:.0f} minutes")


if __name__ == "__main__":
    main()
