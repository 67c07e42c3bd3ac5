"""Resolves an `Access` into its accessible tenants."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from operator import or_
from typing import Protocol

from django.db.models import Q

from memadmin.backends.contract import Scope
from memadmin.core.access import Access, Grant, Permission, TenantPath
from memadmin.core.db.locking import LockPath
from memadmin.core.errors import Forbidden, NotFound
from memadmin.tenants import suspension
from memadmin.tenants.models import Staff, Tenant, get_parts
from memadmin.tenants.roles import PERMISSIONS
from memadmin.trail.chains import INSTALLATION


class InApp(Protocol):
    """Something that belongs to one `app_id` of a project, or to none."""

    @property
    def project_id(self) -> int: ...

    @property
    def app_id(self) -> str | None: ...


@dataclass(frozen=True)
class TenantAccess(Access):
    """An access to one project or app, which carries that tenant to spare a query. Use it for one request only."""

    tenant: Tenant

    @classmethod
    def from_access(cls, access: Access, tenant: Tenant, *, since: datetime) -> "TenantAccess":
        return cls(access.actor, access.grants, tenant, since=since)


def get_access(staff: Staff) -> Access:
    memberships = staff.memberships.select_related("tenant__parent__parent") if staff.is_active else []
    memberships = [role for role in memberships if not (role.tenant and role.tenant.is_inactive)]
    grants = (Grant(get_parts(role.tenant), PERMISSIONS[role.role]) for role in memberships)
    return Access(staff.actor, tuple(grants))


def require_unsuspended(access: Access) -> None:
    """Tell someone whose every role is suspended why they can do nothing."""
    staff = None if access.grants else get_acting_staff(access)
    if staff and staff.memberships.exists() and not get_access(staff).grants:
        raise Forbidden("Your team's access is suspended. Ask whoever runs this service for you.", code="suspended")


def get_acting_staff(access: Access) -> Staff | None:
    kind, _, pk = access.actor.ref.partition(":")
    return Staff.objects.get(pk=pk) if kind == "staff" else None


def list_accessible_tenants(
    access: Access, permission: Permission | None = None, *, deleted: bool = False
) -> list[Tenant]:
    """Return the tenants where the actor has the permission (or any, if none is named), parents first."""
    paths = access.paths(permission)
    if isinstance(access, TenantAccess) and paths == [access.tenant.parts]:
        apps = [] if access.tenant.app_id else suspension.list_children(access.tenant.pk)
        for app in apps:
            app.parent = access.tenant
        tenants = [access.tenant, *apps]
    else:
        tenants = _load_subtrees(paths)
    return sorted((tenant for tenant in tenants if deleted or not tenant.deleted_at), key=lambda tenant: tenant.parts)


def _load_subtrees(roots: list[TenantPath]) -> list[Tenant]:
    """Return the tenants at or below the roots, each with its parents and their connections."""
    # Parents are read as rows of their own. Joining them to every row makes a query that is slow to build.
    rows = Tenant.objects.select_related(None).select_related("connection").order_by()
    if () not in roots:
        lineages = {"/".join(root[: depth + 1]) for root in roots for depth in range(len(root))}
        # "0" follows "/". No index serves `startswith` on SQLite, where it also ignores case.
        below = (Q(path__gt=f"{path}/", path__lt=f"{path}0") for path in map("/".join, roots))
        rows = rows.filter(reduce(or_, below, Q(path__in=sorted(lineages))))
    tenants = {tenant.pk: tenant for tenant in rows}
    for tenant in tenants.values():
        if tenant.parent_id in tenants:
            tenant.parent = tenants[tenant.parent_id]
    root_set = set(roots)
    return [node for node in tenants.values() if any(node.parts[:n] in root_set for n in range(len(node.parts) + 1))]


def split_path(path: str) -> TenantPath:
    """Split a typed path, without the spaces and outer slashes that it may have."""
    return tuple(part.strip() for part in path.strip().strip("/").split("/"))


def get_tenant(access: Access, path: str, permission: Permission | None = None) -> Tenant:
    """Fetch a tenant and authorise it, in one step."""
    parts = split_path(path)
    tenant = Tenant.objects.filter(path="/".join(parts)).first() if path.isprintable() else None
    is_gone = tenant is not None and tenant.deleted_at and permission is not Permission.AUDIT  # Only its log stays.
    if tenant is None or is_gone or not any(access.allows(granted, parts) for granted in Permission):
        raise NotFound(f"There is no tenant “{path}”.")
    if permission:
        access.require(permission, parts)
    return tenant


def list_managed_projects(access: Access) -> list[Tenant]:
    return [tenant for tenant in list_accessible_tenants(access, Permission.MANAGE) if tenant.level == "project"]


def get_chain(tenant: Tenant | None) -> str:
    """Return a tenant's audit chain. None is the installation."""
    return tenant.chain if tenant else INSTALLATION


def list_actor_chains(access: Access) -> list[str]:
    """Return the chain of each tenant that the actor acts in, for events that are about no one memory or person."""
    paths = {"/".join(path) for path in access.paths()}
    if not paths or "" in paths:
        return [INSTALLATION]
    return [tenant.chain for tenant in Tenant.objects.filter(path__in=paths)]


class AccessibleTenants:
    """The tenants where an access has one permission. Creating it refuses an access that has the permission nowhere.

    For a key, it leaves out the apps that are suspended, being deleted or deleted.
    """

    def __init__(self, access: Access, permission: Permission) -> None:
        access.require(permission)
        self.access = access
        tenants = list_accessible_tenants(access, permission, deleted=True)
        self.tenants = [tenant for tenant in tenants if not tenant.deleted_at]
        self._inactive_apps: dict[str, suspension.InactiveState] = {}
        if access.is_key and (not tenants or tenants[0].is_inactive):  # Its own project or app comes first.
            raise Forbidden("This key's tenant is suspended or deleted.", code="suspended")
        if access.is_key or access.previews_key:
            apps = [tenant for tenant in tenants if tenant.app_id]
            self._inactive_apps = suspension.find_inactive_apps(apps, since=access.since)
        self._homes = {(tenant.project.pk, tenant.app_id): tenant for tenant in self.tenants if tenant.parent}
        self.projects = {tenant.project.pk: tenant.project for tenant in self._homes.values()}

    @cached_property
    def scopes(self) -> list[Scope]:
        apps: dict[int, set[str | None]] = {}
        for project_id, app_id in self._homes:
            apps.setdefault(project_id, set()).add(app_id)
        inactive = frozenset(self._inactive_apps)
        return [
            Scope(pk, without=inactive) if None in ids else Scope(pk, frozenset(filter(None, ids)))
            for pk, ids in apps.items()
        ]

    def covers(self, project_id: int, app_id: str | None) -> bool:
        return any(scope.contains(project_id, app_id) for scope in self.scopes)

    def get_lock_path(self, project_id: int, app_id: str | None) -> LockPath:
        return self.projects[project_id].get_app_lock_path(app_id)

    def list_lock_paths(self, things: Iterable[InApp]) -> set[LockPath]:
        """Return what a transaction locks to change these memories, people or rows."""
        return {self.get_lock_path(thing.project_id, thing.app_id) for thing in things}

    def require_active_app(self, app_id: str | None) -> None:
        """Tell a key that names an inactive app why it can no longer use it."""
        if app_id in self._inactive_apps:
            raise suspension.make_inactive_error(self._inactive_apps[app_id], "app", app_id)

    @property
    def skips_suspended(self) -> bool:
        return suspension.InactiveState.SUSPENDED in self._inactive_apps.values()

    @property
    def direct_projects(self) -> list[Tenant]:
        """The projects whose agents also call Mem0 directly, where nothing of memadmin's can see or stop them."""
        return [project for project in self.projects.values() if project.remote and project.remote.direct]

    def home(self, project_id: int, app_id: str | None) -> Tenant:
        """Return the app or, for an `app_id` that is not registered, the project."""
        return self._homes.get((project_id, app_id or None)) or self._homes[project_id, None]
