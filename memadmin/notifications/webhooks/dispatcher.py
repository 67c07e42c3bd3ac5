"""Gives each endpoint that has deliveries a thread of its own, so that a slow receiver delays no other."""

import logging
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from django.db import connection

from memadmin.notifications.webhooks import sending

logger = logging.getLogger(__name__)

THREADS = 64
_FOR_ONE_ORG = 26  # More than one tenant can have endpoints.
_FOR_SLOW_ONES = 16  # Of those that are failing, or took long in their last turn.
_SLOW_SECONDS = 3
_POLL_SECONDS = 0.5
# A turn takes the write lock twice, however little it sends. So an endpoint that has caught up lets events gather.
_REST_SECONDS = 2


class WebhookDispatcher:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "webhook")
        self._turns: dict[int, tuple[float, float]] = {}  # By endpoint: when its last turn began, and its length.
        self._rests: dict[int, float] = {}  # By endpoint: how long after that beginning its next turn may begin.
        self._polled_at = 0.0
        self.running: dict[Future[None], tuple[int, int, bool]] = {}  # Each endpoint, its org, and whether it is slow.

    def dispatch(self) -> None:
        """Start a turn for each endpoint that has work and room, beginning with those that have waited longest."""
        was_running = len(self.running)
        self.running = {future: turn for future, turn in self.running.items() if not future.done()}
        if len(self.running) == was_running and time.monotonic() < self._polled_at + _POLL_SECONDS:
            return
        self._polled_at = time.monotonic()
        busy = {pk for pk, _, _ in self.running.values()}
        due = sending.select_due_endpoints().exclude(pk__in=busy).values_list("pk", "org", "failing_since")
        for pk, org_id, failing_since in sorted(due, key=lambda row: self._turns.get(row[0], (0, 0))):
            began, seconds = self._turns.get(pk, (0, 0))
            is_slow = bool(failing_since) or seconds > _SLOW_SECONDS
            rest = _POLL_SECONDS if failing_since else self._rests.get(pk, 0)
            is_resting = time.monotonic() < began + rest
            if not is_resting and self._has_room(org_id, is_slow=is_slow):
                self.running[self._pool.submit(self._run, pk)] = pk, org_id, is_slow

    def stop(self) -> None:
        self._pool.shutdown(wait=False)

    def _has_room(self, org_id: int, *, is_slow: bool) -> bool:
        by_org = Counter(org for _, org, _ in self.running.values())
        slow = sum(slow for _, _, slow in self.running.values())
        has_share = by_org[org_id] < _FOR_ONE_ORG and not (is_slow and slow >= _FOR_SLOW_ONES)
        return len(self.running) < THREADS and has_share

    def _run(self, endpoint_id: int) -> None:
        """Take a turn. Until its receiver has answered once, the thread holds no connection while it waits."""
        began = time.monotonic()
        try:
            sending.take_turn(endpoint_id, before_post=cache(connection.close))
            self._rests[endpoint_id] = 0 if sending.has_backlog(endpoint_id) else _REST_SECONDS
        except Exception:
            logger.exception("Sending to webhook %s failed", endpoint_id)
        finally:
            connection.close()
            self._turns[endpoint_id] = began, time.monotonic() - began
