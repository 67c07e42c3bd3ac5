"""Enforces each project's and app's quota of stored memories."""

from collections import defaultdict

from memadmin.agents.keys.rate_limits import OverQuota
from memadmin.backends.contract import Add, Change
from memadmin.backends.filters import EVERYTHING, Field, Not, equals
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import repeats
from memadmin.memories.write.checks import register_check
from memadmin.memories.write.revisions import Act
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

AMPLE_SHARE = 0.9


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
        room = max(0, quota - _count_stored(stores, tenant))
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


def _count_stored(stores: Stores, tenant: Tenant) -> int:
    """Count the memories that a tenant's quota applies to. A project's are those in none of its apps."""
    project_stores = stores.narrow_to_project(tenant.project.pk)
    if tenant.app_id:
        return project_stores.count(equals(Field.APP_ID, tenant.app_id)).value
    apps = [app.slug for app in stores.tenants if app.parent_id == tenant.pk]
    return project_stores.count(Not(equals(Field.APP_ID, *apps)) if apps else EVERYTHING).value
