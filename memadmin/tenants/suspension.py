"""Says which tenants are suspended, being deleted or deleted, and refuses to write to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from memadmin.core.access import Access
from memadmin.core.db.locking import require_locked
from memadmin.core.db.pipelining import Statement
from memadmin.core.db.sql import fetch_ids, find_ids, make_placeholders
from memadmin.core.errors import Conflict, Forbidden, Problem
from memadmin.tenants.models import Tenant

# A project or an app, and the `app_id` of what is written there. Under a project, that may be any app's, or none.
Destination = tuple[Tenant, str | None]


class InactiveState(StrEnum):
    SUSPENDED = "is suspended"
    CLOSING = "is being deleted"
    DELETED = "has been deleted"


def make_inactive_error(state: InactiveState, level: str, slug: str) -> Problem:
    sentence = f"The {level} “{slug}” {state}"
    if state is InactiveState.SUSPENDED:
        return Forbidden(f"{sentence}. Ask whoever runs this service.", code="suspended")
    if state is InactiveState.DELETED and level == "app":
        return Conflict(f"{sentence}. Nothing is stored under its id until a new app has that id.", code="closed")
    return Conflict(f"{sentence}.", code="closed")


def list_children(pk: int) -> list[Tenant]:
    return list(Tenant.objects.raw("SELECT * FROM tenants_tenant WHERE parent_id = %s", [pk]))


def find_inactive_apps(apps: Sequence[Tenant], *, since: datetime | None = None) -> dict[str, InactiveState]:
    """Return the state of each inactive id among one project's apps. An id stays deleted until a new app takes it.

    An app that took the id only after `since` does not count, since the caller cannot have meant it.
    """
    states = {app.former_slug: InactiveState.DELETED for app in apps if app.deleted_at}
    for app in apps:
        if app.deleted_at or (app.slug in states and since and app.created_at > since):
            continue
        states.pop(app.slug, None)
        if state := _get_state(app):
            states[app.slug] = state
    return states


def require_writable(access: Access, *destinations: Destination) -> None:
    """Refuse a write to an inactive tenant, under the write's lock, so that no suspension or deletion can miss it."""
    require_locked(*(home.get_app_lock_path(home.app_id or app_id) for home, app_id in destinations))
    require_active(access, *destinations)


def require_active(access: Access, *destinations: Destination) -> None:
    """Refuse a tenant that is inactive in the database now. A suspension stops only keys, and people in the portal.

    It needs no lock, so it can refuse early. A write is guarded by `require_writable`.
    """
    inactive = Tenant.objects.in_bulk(fetch_ids(select_inactive(destinations))) if destinations else {}
    projects = _list_projects_with_apps(destinations) & {tenant.parent_id for tenant in inactive.values()}
    apps = {pk: find_inactive_apps(list_children(pk), since=access.since) for pk in projects}
    for home, app_id in set(destinations):
        ancestors = [inactive[tenant.pk] for tenant in home.lineage if tenant.pk in inactive]
        states = [(_get_state(tenant), tenant.level, tenant.former_slug) for tenant in ancestors]
        if app_id and home.pk in apps:
            states.append((apps[home.pk].get(app_id), "app", app_id))
        for state, level, slug in reversed(states):  # The error names the lowest one.
            if state and (access.stops_at_suspension or state is not InactiveState.SUSPENDED):
                raise make_inactive_error(state, level, slug)


def select_inactive(destinations: Sequence[Destination]) -> Statement:
    """Return the query for the suspended or deleted tenants that the destinations are in, or may be in."""
    ancestors = sorted({ancestor.pk for home, _ in destinations for ancestor in home.lineage})
    projects = sorted(_list_projects_with_apps(destinations))
    sql = f"""SELECT id FROM tenants_tenant WHERE coalesce(suspended_at, closed_at) IS NOT NULL
        AND (id IN ({make_placeholders(ancestors)}) OR parent_id IN ({make_placeholders(projects)}))"""
    return Statement(sql, (*ancestors, *projects))


def _list_projects_with_apps(destinations: Sequence[Destination]) -> set[int]:
    return {home.pk for home, app_id in destinations if app_id and not home.app_id}


def require_no_tombstone(tenant: Tenant | None) -> None:
    """Refuse a tenant whose deletion has ended since it was read. Nothing would remove what is added to it."""
    if tenant and Tenant.objects.filter(pk=tenant.pk, deleted_at__isnull=False).exists():
        raise make_inactive_error(InactiveState.DELETED, tenant.level, tenant.former_slug)


def find_deleted_tenants(tenants: Iterable[Tenant]) -> set[Tenant]:
    """Return those of the tenants whose deletion has begun or ended, as the database has it now."""
    tenants = set(tenants)
    ancestors = {ancestor.pk for tenant in tenants for ancestor in tenant.lineage}
    pks = set(find_ids("tenants_tenant", "id", ancestors, "AND closed_at IS NOT NULL"))
    return {tenant for tenant in tenants if any(ancestor.pk in pks for ancestor in tenant.lineage)}


class DeletedApps:
    """Tells whether what was buffered in memory belongs to an app that has been deleted since."""

    def __init__(self) -> None:
        self._apps: dict[int, defaultdict[str, list[Tenant]]] = {}

    def includes_record(self, project_id: int, app_id: str, at: datetime) -> bool:
        """Return whether what was buffered under this `app_id` at that time has been deleted with its app."""
        if not app_id:
            return False
        if project_id not in self._apps:
            self._apps[project_id] = defaultdict(list)
            for app in list_children(project_id):
                self._apps[project_id][app.former_slug].append(app)
        owners = self._apps[project_id][app_id]
        has_successor = any(not app.closed_at and app.created_at <= at for app in owners)
        return any(app.closed_at for app in owners) and not has_successor


def _get_state(tenant: Tenant) -> InactiveState | None:
    if tenant.deleted_at:
        return InactiveState.DELETED
    if tenant.closed_at:
        return InactiveState.CLOSING
    return InactiveState.SUSPENDED if tenant.suspended_at else None
