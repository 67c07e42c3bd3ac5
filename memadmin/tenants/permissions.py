"""Resolves an `Access` into its accessible tenants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from operator import or_
from typing import Protocol

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import WholeProjects, is_in_scopes
from memadmin.core.access import ANONYMOUS, COMMAND, Access, Grant, Permission, TenantPath
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import LockPath
from memadmin.core.errors import Forbidden, NotFound
from memadmin.tenants import suspension
from memadmin.tenants.models import APP_DEPTH, Connection, ServiceToken, Staff, Tenant, get_parts, match_levels
from memadmin.tenants.projects import AllProjects, select_projects
from memadmin.tenants.roles import PERMISSIONS
from memadmin.tenants.sso import vouching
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
        return cls(access.actor, access.grants, tenant, since=since, confinement=access.confinement)


def get_access(staff: Staff, voucher: vouching.Voucher = vouching.RECOVERY) -> Access:
    """Return what all of an account's roles allow or, given a session's `voucher`, those that count in it."""
    memberships = staff.memberships.select_related("tenant__parent__parent") if staff.is_active else []
    memberships = [role for role in memberships if not (role.tenant and role.tenant.is_inactive)]
    memberships = [role for role in memberships if vouching.counts_in_session(role, voucher)]
    grants = (Grant(get_parts(role.tenant), PERMISSIONS[role.role]) for role in memberships)
    return Access(staff.actor, tuple(grants))


def get_token_access(token: ServiceToken) -> Access:
    """Return what a token may do now: what its role allows, as far as its maker still may."""
    path = get_parts(token.tenant)
    maker = get_access(token.maker) if token.maker else COMMAND
    permissions = frozenset(permission for permission in PERMISSIONS[token.role] if maker.allows(permission, path))
    works = token.live and permissions and not (token.tenant and token.tenant.is_inactive)
    return Access(token.actor, (Grant(path, permissions),) if works else ())


def find_current_access(ref: str) -> Access:
    """Return what the member of staff or the token with this name in the audit log may do now."""
    kind, _, pk = ref.partition(":")
    if kind == "token":
        token = ServiceToken.objects.filter(pk=pk).first()
        return get_token_access(token) if token else ANONYMOUS
    staff = Staff.objects.filter(pk=pk).first() if kind == "staff" else None
    return get_access(staff) if staff else ANONYMOUS


def get_answerable_ref(ref: str) -> str:
    """Return who answers for an actor's acts: for a token that a member of staff made, that is its maker."""
    kind, _, pk = ref.partition(":")
    token = ServiceToken.objects.filter(pk=pk).first() if kind == "token" else None
    return token.maker.actor.ref if token and token.maker else ref


def require_unsuspended(access: Access) -> None:
    """Tell someone whose every role is suspended why they can do nothing."""
    staff = None if access.grants else get_acting_staff(access)
    if staff and staff.memberships.exists() and not get_access(staff).grants:
        raise Forbidden("Your team's access is suspended. Ask whoever runs this service for you.", code="suspended")


def require_same_reach(access: Access, staff: Staff, permission: Permission, reach: Iterable[Sequence[str]]) -> None:
    """Refuse a job of theirs to a session that opens less than the one that began it, since it runs with every role."""
    roles = get_access(staff)
    paths = (path for begun in reach for path in roles.within(tuple(begun)).paths(permission))
    if not all(access.allows(permission, path) for path in paths):
        message = "This was begun with a role that this sign-in does not open. Sign in as you did then."
        raise Forbidden(message, code="other_session")


def get_acting_staff(access: Access) -> Staff | None:
    kind, _, pk = access.actor.ref.partition(":")
    return Staff.objects.get(pk=pk) if kind == "staff" else None


def get_acting_token(access: Access) -> ServiceToken | None:
    kind, _, pk = access.actor.ref.partition(":")
    return ServiceToken.objects.get(pk=pk) if kind == "token" else None


def select_accessible_tenants(
    access: Access, permission: Permission | None = None, *, deleted: bool = False
) -> QuerySet[Tenant]:
    """Return a query for the tenants where the actor has the permission (or any), to page, search or filter by."""
    roots = access.paths(permission)
    rows = Tenant.objects.all() if deleted else Tenant.objects.filter(deleted_at=None)
    if () in roots:
        return rows
    return rows.filter(reduce(or_, map(_match_below, roots), Q(path__in=["/".join(root) for root in roots])))


def _match_below(root: TenantPath) -> Q:
    # "0" follows "/". No index serves `startswith` on SQLite, where it also ignores case.
    path = "/".join(root)
    return Q(path__gt=f"{path}/", path__lt=f"{path}0")


def list_accessible_tenants(
    access: Access, permission: Permission | None = None, *, deleted: bool = False
) -> list[Tenant]:
    """Return the tenants where the actor has the permission (or any, if none is named), parents first.

    It loads every one, so a page that an operator can open takes `select_accessible_tenants`.
    """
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
        rows = rows.filter(reduce(or_, map(_match_below, roots), Q(path__in=sorted(lineages))))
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


def select_managed_projects(access: Access) -> QuerySet[Tenant]:
    return select_accessible_tenants(access, Permission.MANAGE).filter(match_levels("project"))


def list_managed_projects(access: Access) -> list[Tenant]:
    return sorted(select_managed_projects(access), key=lambda project: project.parts)


def find_only_project(access: Access) -> Tenant | None:
    """Return the project that the actor manages, unless there are several or none."""
    projects = list(select_managed_projects(access).order_by()[:2])
    return projects[0] if len(projects) == 1 else None


def find_only_project_or_app(access: Access) -> Tenant | None:
    """Return the project that the actor manages or, if they manage only one app, that app."""
    paths = set(access.paths(Permission.MANAGE))
    if len(paths) == 1 and len(min(paths)) == APP_DEPTH:
        return get_tenant(access, "/".join(min(paths)))
    return find_only_project(access)


def list_inactive_apps(project: Tenant) -> list[Tenant]:
    """Return the apps that `find_inactive_apps` needs: the inactive ones, and those that took a deleted one's id."""
    if not project.may_have_inactive_apps:
        return []
    sql = """SELECT * FROM tenants_tenant WHERE parent_id = %(pk)s AND (
        suspended_at IS NOT NULL OR closed_at IS NOT NULL OR deleted_at IS NOT NULL OR path IN (
            SELECT replace(path, '~' || id, '') FROM tenants_tenant WHERE parent_id = %(pk)s AND deleted_at IS NOT NULL
        ))"""
    return list(Tenant.objects.raw(sql, {"pk": project.pk}))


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

    For a key, it leaves out the apps that are suspended, being deleted or deleted. The tenants of an operator, and the
    apps of a project's key, may be thousands, so those are loaded as they are asked for.
    """

    projects: Mapping[int, Tenant]

    def __init__(self, access: Access, permission: Permission) -> None:
        access.require(permission)
        self.access = access
        self.permission = permission
        self._homes: dict[tuple[int, str | None], Tenant] = {}
        self._loads_on_demand = True
        self._inactive_apps: dict[str, suspension.InactiveState] = {}
        paths = access.paths(permission)
        if () in paths and not (access.is_key or access.previews_key):
            self.projects = AllProjects()
        elif isinstance(access, TenantAccess) and access.tenant.level == "project" and paths == [access.tenant.parts]:
            self._set_known([access.tenant], list_inactive_apps(access.tenant))
        else:
            self._loads_on_demand = False
            tenants = list_accessible_tenants(access, permission, deleted=True)
            self.tenants = [tenant for tenant in tenants if not tenant.deleted_at]
            self._set_known(tenants, [tenant for tenant in tenants if tenant.app_id])

    def _set_known(self, tenants: list[Tenant], apps: Sequence[Tenant]) -> None:
        if self.access.is_key and (not tenants or tenants[0].is_inactive):  # Its own project or app comes first.
            raise Forbidden("This key's tenant is suspended or deleted.", code="suspended")
        if self.access.is_key or self.access.previews_key:
            self._inactive_apps = suspension.find_inactive_apps(apps, since=self.access.since)
        homes = [tenant for tenant in tenants if tenant.parent and not tenant.deleted_at]
        self._homes = {(home.project.pk, home.app_id): home for home in homes}
        self.projects = {home.project.pk: home.project for home in homes}

    @cached_property
    def tenants(self) -> list[Tenant]:
        """Every one of them, parents first. A page takes `select_tenants` or `home`."""
        return list_accessible_tenants(self.access, self.permission)

    def select_tenants(self) -> QuerySet[Tenant]:
        return select_accessible_tenants(self.access, self.permission)

    def select_projects(self) -> QuerySet[Tenant]:
        """Return `projects` as a query."""
        everywhere = isinstance(self.projects, AllProjects)
        return select_projects() if everywhere else select_projects().filter(pk__in=list(self.projects))

    @cached_property
    def scopes(self) -> Sequence[Scope]:
        if isinstance(self.projects, AllProjects):
            return WholeProjects(select_projects(), lambda pk: pk in self.projects)
        apps: dict[int, set[str | None]] = {}
        for project_id, app_id in self._homes:
            apps.setdefault(project_id, set()).add(app_id)
        inactive = frozenset(self._inactive_apps)
        return [
            Scope(pk, without=inactive) if None in ids else Scope(pk, frozenset(filter(None, ids)))
            for pk, ids in apps.items()
        ]

    @cached_property
    def local_scopes(self) -> Sequence[Scope]:
        """The scopes of the projects whose memories are in the local store."""
        if isinstance(self.projects, AllProjects):
            at_mem0 = {project.pk for project in self.remote_projects}
            local = select_projects().filter(connection=None) if at_mem0 else select_projects()
            return WholeProjects(local, lambda pk: pk in self.projects and pk not in at_mem0)
        return [scope for scope in self.scopes if not self.projects[scope.project_id].remote]

    @cached_property
    def remote_projects(self) -> list[Tenant]:
        """The projects whose memories are at Mem0."""
        if isinstance(self.projects, AllProjects):
            return self.projects.load(select_projects().filter(pk__in=Connection.objects.values("project")))
        return [project for project in self.projects.values() if project.remote]

    def get_scope(self, project_id: int) -> Scope:
        if isinstance(self.projects, AllProjects):
            return self.projects[project_id].scope
        return next(scope for scope in self.scopes if scope.project_id == project_id)

    def covers(self, project_id: int, app_id: str | None) -> bool:
        return is_in_scopes(self.scopes, project_id, app_id)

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
        return [project for project in self.remote_projects if project.remote and project.remote.direct]

    def home(self, project_id: int, app_id: str | None) -> Tenant:
        """Return the app or, for an `app_id` that is not registered, the project."""
        place = (project_id, app_id or None)
        self._load_homes([place])
        return self._homes.get(place) or self._homes[project_id, None]

    def prefetch_projects(self, project_ids: Iterable[int]) -> None:
        if isinstance(self.projects, AllProjects):
            self.projects.prefetch(project_ids)

    def prefetch_homes(self, things: Iterable[InApp]) -> None:
        """Load the homes of a page's memories, people or rows together, so that `home` makes no query for each."""
        self._load_homes((thing.project_id, thing.app_id or None) for thing in things)

    def _load_homes(self, places: Iterable[tuple[int, str | None]]) -> None:
        missing = {place for place in places if place not in self._homes} if self._loads_on_demand else set()
        self.prefetch_projects(project_id for project_id, _ in missing)
        homes = {(pk, app_id): self.projects[pk] for pk, app_id in missing if pk in self.projects}
        paths = [f"{project.path}/{app_id}" for (_, app_id), project in homes.items() if app_id]
        for chunk in chunks(filter(str.isprintable, paths)):
            for app in Tenant.objects.select_related(None).order_by().filter(path__in=chunk, deleted_at=None):
                if (
                    app.parent_id and app.parent_id in self.projects
                ):  # Not so if its project has been replaced by a namesake.
                    app.parent = self.projects[app.parent_id]
                    homes[app.project.pk, app.slug] = app
        self._homes |= homes
