"""Rate limits and quotas. A call is counted by one conditional UPDATE, so all processes share the count exactly."""

import math
from collections import defaultdict
from datetime import datetime, timedelta

from django.db.models import Case, F, Q, Value, When

from memadmin.agents.models import Key, Usage
from memadmin.agents.usage.monthly_usage import get_month
from memadmin.backends.contract import Add, Change
from memadmin.backends.filters import EVERYTHING, Field, Not, equals
from memadmin.core.errors import Forbidden, Problem
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import repeats
from memadmin.memories.write.checks import register_check
from memadmin.memories.write.revisions import Act
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

WINDOW = timedelta(minutes=1)

AMPLE_SHARE = 0.9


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


@register_check
def check_storage_quota(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    if act.action is Action.MEMORY_RESTORED:  # A delete can always be undone.
        return changes
    arriving: dict[Tenant, list[Add]] = defaultdict(list)
    for add in (change for change in changes if isinstance(change, Add)):
        arriving[stores.get_tenant_of(add.memory)].append(add)
    for tenant, adds in arriving.items():
        quota = tenant.policy("memory_quota")
        if not quota or _has_ample_room(tenant, quota, len(adds)):
            continue
        room = max(0, quota - count_stored(stores, tenant))
        if len(adds) > room and not _fits_in_room(stores, adds, room):
            raise OverQuota(
                f"This would take the {tenant.level} past its quota of stored memories: {quota:,}. "
                "Delete some, or ask for a larger quota.",
                code="memory_quota",
            )
    return changes


def _has_ample_room(tenant: Tenant, quota: int, arriving: int) -> bool:
    """Return whether the stored count is so far below the quota that Mem0 need not be listed for an exact one."""
    estimate = hooks.estimate_count(tenant) if tenant.project.remote else None
    return estimate is not None and estimate + arriving <= quota * AMPLE_SHARE


def _fits_in_room(stores: Stores, adds: list[Add], room: int) -> bool:
    """Return whether the adds that are new fit. A record that is replaced, or a repeated text, takes no more room."""
    by_id = [add.memory for add in adds if not add.once]
    room -= len(by_id) - len(stores.get_many(stores.locate_handles(by_id)))
    for add in adds:
        if room >= 0 and add.once and not repeats.is_stored(stores, add.memory):
            room -= 1
    return room >= 0


def count_stored(stores: Stores, tenant: Tenant) -> int:
    """Count the memories that a tenant's quota applies to. A project's are those in none of its apps."""
    project_stores = stores.narrow_to_project(tenant.project.pk)
    if tenant.app_id:
        return project_stores.count(equals(Field.APP_ID, tenant.app_id)).value
    apps = [app.slug for app in stores.tenants if app.parent_id == tenant.pk]
    return project_stores.count(Not(equals(Field.APP_ID, *apps)) if apps else EVERYTHING).value
