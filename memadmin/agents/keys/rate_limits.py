"""Rate limits and quotas. Each is counted by one conditional UPDATE, so all processes share it exactly."""

import math
from datetime import datetime, timedelta

from django.db.models import Case, F, Q, Value, When

from memadmin.agents.models import Key, Usage
from memadmin.agents.usage.monthly_usage import get_month
from memadmin.core.errors import Forbidden, Problem
from memadmin.tenants.models import Tenant

WINDOW = timedelta(minutes=1)


class RateLimited(Problem):
    status = 429
    code = "rate_limited"

    def __init__(self, limit: int, wait: timedelta) -> None:
        super().__init__(f"This key is over its rate limit. Calls a minute: {limit:,}. Wait for `Retry-After` seconds.")
        self.retry_after = max(1, math.ceil(wait.total_seconds()))


class OverQuota(Forbidden):
    """A 403 and not a 429, whose `Retry-After` would put a client to sleep for weeks."""


def enforce_rate_limit(key: Key, now: datetime) -> None:
    """Count a call in the key's minute, which starts with the first call after the last minute ended."""
    limit = key.calls_a_minute
    if not limit:
        return
    started = key.window_at if key.window_at and key.window_at > now - WINDOW else None
    if started and key.window_calls >= limit:  # The row has just been read, so a flood is refused without a write.
        raise RateLimited(limit, started + WINDOW - now)
    ended = Q(window_at=None) | Q(window_at__lte=now - WINDOW)
    counted = Key.objects.filter(ended | Q(window_calls__lt=limit), pk=key.pk).update(
        window_calls=Case(When(ended, then=1), default=F("window_calls") + 1),
        window_at=Case(When(ended, then=Value(now)), default=F("window_at")),
    )
    if not counted:
        raise RateLimited(limit, (started or now) + WINDOW - now)


def enforce_call_quota(tenant: Tenant, now: datetime) -> bool:
    """Count a call against the month's quota. Return False if there is no quota, and so nothing was written."""
    quota = tenant.policy("call_quota")
    if not quota:
        return False
    row, _ = Usage.objects.get_or_create(tenant=tenant, month=get_month(now))
    if row.calls >= quota or not Usage.objects.filter(pk=row.pk, calls__lt=quota).update(calls=F("calls") + 1):
        renewed = (row.month + timedelta(days=31)).replace(day=1)
        raise OverQuota(
            f"This {tenant.level} has used its quota of API calls for the month: {quota:,}. "
            f"It starts again on {renewed} (UTC), or when the quota is raised.",
            code="call_quota",
        )
    return True
