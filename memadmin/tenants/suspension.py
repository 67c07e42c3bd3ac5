"""Says which tenants are suspended, being deleted or deleted, and refuses to write to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from memadmin.core.access import Access
from memadmin.core.db.sql import placeholders
from memadmin.core.errors import Conflict, Forbidden, Problem
from memadmin.tenants.models import Tenant

# A project or an app, and the `app_id` of what is written there. Under a project, that may be any app's, or none.
Destination = tuple[Tenant, str | None]


class Closure(StrEnum):
    SUSPENDED = "is suspended"
    CLOSING = "is being deleted"
    DELETED = "has been deleted"


def refusal(closure: Closure, level: str, slug: str) -> Problem:
    """Return the error for a write to a tenant in this state."""
    state = f"The {level} “{slug}” {closure}"
    if closure is Closure.SUSPENDED:
        return Forbidden(f"{state}. Ask whoever runs this service.", code="suspended")
    if closure is Closure.DELETED and level == "app":
        return Conflict(f"{state}. Nothing is stored under its id until a new app has that id.", code="closed")
    return Conflict(f"{state}.", code="closed")


def children(pk: int) -> list[Tenant]:
    return list(Tenant.objects.filter(parent=pk).select_related(None).order_by())


def by_app_id(apps: Sequence[Tenant], *, since: datetime | None = None) -> dict[str, Closure]:
    """Return the closure of each id among one project's apps. A deleted app's lasts until a new app takes its id.

    An app that took the id only after `since` does not count, since the caller cannot have meant it.
    """
    found = {app.former_slug: Closure.DELETED for app in apps if app.deleted_at}
    for app in apps:
        if app.deleted_at or (app.slug in found and since and app.created_at > since):
            continue
        found.pop(app.slug, None)
        if closure := _closure_of(app):
            found[app.slug] = closure
    return found


def refusals(access: Access, destinations: Collection[Destination]) -> dict[Destination, Problem]:
    """Return why nothing may be written to some of these, as the database has it now. A suspension stops only keys."""
    lineages = {tenant.pk for home, _ in destinations for tenant in home.lineage}
    stopped = {tenant.pk: tenant for tenant in _stopped(lineages)} if lineages else {}
    projects = {home.pk for home, app_id in destinations if app_id and not home.app_id}
    apps = {pk: by_app_id(children(pk), since=access.since) for pk in projects}
    found = {}
    for home, app_id in destinations:
        above = [stopped[tenant.pk] for tenant in home.lineage if tenant.pk in stopped]
        states = [(_closure_of(tenant), tenant.level, tenant.former_slug) for tenant in above]
        if app_id and home.pk in apps:
            states.append((apps[home.pk].get(app_id), "app", app_id))
        for closure, level, slug in states:
            if closure and (access.is_key or closure is not Closure.SUSPENDED):
                found[home, app_id] = refusal(closure, level, slug)
    return found


def require_writable(access: Access, *destinations: Destination) -> None:
    """Refuse a write to a closed tenant. Call it inside the write's transaction, or a deletion could pass it by."""
    for problem in refusals(access, set(destinations)).values():
        raise problem


def closed(tenants: Iterable[Tenant]) -> set[Tenant]:
    """Return those of the tenants whose deletion has begun or ended, as the database has it now."""
    tenants = set(tenants)
    lineages = {above.pk for tenant in tenants for above in tenant.lineage}
    pks = {tenant.pk for tenant in _stopped(lineages) if tenant.closed_at} if lineages else set()
    return {tenant for tenant in tenants if any(above.pk in pks for above in tenant.lineage)}


class Deletions:
    """Tells whether what was buffered in memory belongs to an app that has been deleted since."""

    def __init__(self) -> None:
        self._apps: dict[int, defaultdict[str, list[Tenant]]] = {}

    def took(self, project_id: int, app_id: str, at: datetime) -> bool:
        """Say whether a deletion covers what was noted under this `app_id` at that time."""
        if not app_id:
            return False
        if project_id not in self._apps:
            self._apps[project_id] = defaultdict(list)
            for app in children(project_id):
                self._apps[project_id][app.former_slug].append(app)
        owners = self._apps[project_id][app_id]
        has_heir = any(not app.closed_at and app.created_at <= at for app in owners)
        return any(app.closed_at for app in owners) and not has_heir


def _stopped(pks: set[int]) -> list[Tenant]:
    sql = f"""SELECT * FROM tenants_tenant
        WHERE id IN ({placeholders(pks)}) AND (suspended_at IS NOT NULL OR closed_at IS NOT NULL)"""
    return list(Tenant.objects.raw(sql, list(pks)))


def _closure_of(tenant: Tenant) -> Closure | None:
    if tenant.deleted_at:
        return Closure.DELETED
    if tenant.closed_at:
        return Closure.CLOSING
    return Closure.SUSPENDED if tenant.suspended_at else None
