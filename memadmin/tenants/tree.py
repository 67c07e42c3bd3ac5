"""Creates, configures, suspends and deletes orgs, projects and apps."""

import hashlib
import re
from collections.abc import Callable, Mapping

from django.db import IntegrityError
from django.utils import timezone
from django.utils.text import slugify

from memadmin.core.access import SYSTEM, Access, Permission, TenantPath
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import LockPath, locked, require_locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.tenants import policies, portal_settings, suspension
from memadmin.tenants.brands.hosts import clean_host, make_in_use_error
from memadmin.tenants.models import LEVELS, Tenant, get_parts
from memadmin.tenants.permissions import get_chain, list_accessible_tenants, select_accessible_tenants, split_path
from memadmin.trail import chains
from memadmin.trail.actions import Action

SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
LIMITS = ("rate_limit", "call_quota", "memory_quota")
_PRIVACY_SETTINGS = ("masking", "undo_days", "trace_days", "name_key", "email_key", "require_totp")
_PORTAL_CLEANERS = {"portal_acts": portal_settings.clean_acts, "frame_origins": portal_settings.clean_origins}
SETTINGS = (
    *("name", "mem0_id", "product_name", "accent", "support_url", "host"),
    *(*_PRIVACY_SETTINGS, *_PORTAL_CLEANERS, *LIMITS),
)
# Each is told of a tenant that has just been suspended, in that transaction.
SUSPENSION_HOOKS: list[Callable[[Tenant], None]] = []


def add_tenant(access: Access, path: str) -> Tenant:
    """Create whatever part of org[/project[/app]] is missing."""
    parts = _parse_path(path)
    access.require(Permission.MANAGE, parts)
    lock_path = find_creation_lock_path(path)
    with locked(lock_path):
        tenant = None
        for depth, slug in enumerate(parts, start=1):
            parent = tenant
            tenant = _find_standing_tenant("/".join(parts[:depth]))
            if tenant is None and depth < len(lock_path):  # It was there until the lock was granted.
                raise suspension.make_inactive_error(suspension.InactiveState.DELETED, LEVELS[depth - 1], slug)
            tenant = tenant or _insert_tenant(access, parent, slug)
    assert tenant is not None
    return tenant


def find_creation_lock_path(path: str) -> LockPath:
    """Return what `add_tenant` locks: the highest part of the path that is missing, or else the whole path."""
    parts = _parse_path(path)
    levels = [parts[:depth] for depth in range(1, len(parts) + 1)]
    existing = set(Tenant.objects.filter(path__in=map("/".join, levels)).values_list("path", flat=True))
    return next((level for level in levels if "/".join(level) not in existing), parts)


def _parse_path(path: str) -> TenantPath:
    parts = split_path(path)
    if len(parts) > len(LEVELS) or not all(map(SLUG.fullmatch, parts)):
        raise Invalid(
            "Write a tenant as org, org/project or org/project/app. Each part starts with a letter or digit, "
            "and has up to 64 letters, digits, dots, dashes and underscores. Its name, which is set apart, "
            "can be any text."
        )
    return parts


def _find_standing_tenant(path: str) -> Tenant | None:
    """Return the tenant with this path. Refuse one that is being deleted, or that differs in letter case."""
    same_path = Tenant.objects.filter(path__iexact=path)
    tenant = same_path.first() if same_path.exists() else None  # `first` joins five tables, which is slow to build.
    if tenant and tenant.path != path:
        raise Conflict(f"“{tenant.path}” exists, and differs from “{path}” only in letter case.")
    if tenant:
        require_not_deleted(tenant)
    return tenant


def _insert_tenant(access: Access, parent: Tenant | None, slug: str) -> Tenant:
    access.require(Permission.MANAGE, get_parts(parent))
    tenant = Tenant.objects.create(parent=parent, path="/".join([*get_parts(parent), slug]), name=slug)
    chains.append_event(tenant.chain, access.actor, Action.TENANT_ADDED)
    # The chain above names the new one, so that a whole chain cannot go missing unnoticed.
    chains.append_event(get_chain(parent), access.actor, Action.TENANT_ADDED, tenant=tenant.chain)
    return tenant


def make_slug(name: str, slug: str = "") -> str:
    """Return the id that was asked for, or else one made of the name. The same name always gives the same id."""
    slug = slug or slugify(name)[:64].strip("-_")
    if not slug:  # The name has no Latin letter or digit, and ids go in URLs, paths and headers.
        slug = "id-" + hashlib.sha256(name.strip().casefold().encode()).hexdigest()[:8]
    if not SLUG.fullmatch(slug):
        message = "An id starts with a letter or digit, and has up to 64 letters, digits, dots, dashes and underscores."
        raise Invalid(message, field="slug")
    return slug


def create_tenant(access: Access, parent: Tenant | None, *, name: str, slug: str = "") -> Tenant:
    """Create one tenant, which must be new: an org, or what comes below `parent`."""
    access.require(Permission.MANAGE, get_parts(parent))
    parts = (*get_parts(parent), make_slug(name, slug))
    path = "/".join(parts)
    with locked(parts):
        suspension.require_no_tombstone(parent)
        if existing := Tenant.objects.filter(path__iexact=path).first():
            raise Conflict(
                f"“{existing.name}” already has the id “{existing.slug}” there. Choose another.", field="slug"
            )
        tenant = add_tenant(access, path)
        configure(access, tenant, {"name": name})
        return tenant


def get_managed_tenant(access: Access, pk: int, *, deleted: bool = False) -> Tenant:
    tenant = select_accessible_tenants(access, Permission.MANAGE, deleted=deleted).filter(pk=pk).first()
    if tenant is None:
        raise NotFound("There is no such tenant.")
    return tenant


def manages_parent(access: Access, tenant: Tenant) -> bool:
    """Return whether the actor manages the level above, where limits, suspension and deletion are decided."""
    return access.allows(Permission.MANAGE, tenant.parts[:-1])


def configure(access: Access, tenant: Tenant, values: Mapping[str, object]) -> list[str]:
    """Set some of `SETTINGS`, and return the names of those that changed. A blank policy is inherited."""
    access.require(Permission.MANAGE, tenant.parts)
    if values.keys() & LIMITS:  # Set from above, or a partner's admin could lift their own.
        access.require(Permission.MANAGE, tenant.parts[:-1])
    if values.get("mem0_id") and tenant.level == "app":
        raise Invalid("Only an org or a project has a `mem0_id`. An app's slug is its `app_id` at Mem0.")
    with locked(tenant.lock_path):
        suspension.require_no_tombstone(tenant)
        tenant.refresh_from_db(fields=[name for name in SETTINGS if name in values])
        if "host" in values:
            values = {**values, "host": clean_host(str(values["host"]), tenant)}
        portal = {name: clean(str(values[name])) for name, clean in _PORTAL_CLEANERS.items() if name in values}
        values = {**values, **portal}
        changed = set_fields(tenant, values, allowed=SETTINGS)
        # Setting the value that a lower role had chosen changes something too, since they can then no longer loosen it.
        imposed = [
            name for name in policies.LABELS if name in values and policies.enforce_setting(access, tenant, name)
        ]
        changed = list(dict.fromkeys([*changed, *imposed]))
        if changed:
            try:
                tenant.save(update_fields=changed)
            except IntegrityError:  # Another tenant has taken the host meanwhile, under its own lock.
                raise make_in_use_error() from None
            chains.append_event(tenant.chain, access.actor, Action.TENANT_UPDATED, fields=changed)
        return changed


def suspend(access: Access, tenant: Tenant, *, suspended: bool = True) -> None:
    """Refuse the keys and staff at and below a tenant, or admit them again. Each request reads this afresh."""
    access.require(Permission.MANAGE, tenant.parts[:-1])
    with locked(tenant.lock_path):
        require_not_deleted(tenant)
        at = timezone.now() if suspended else None
        if Tenant.objects.filter(pk=tenant.pk, suspended_at__isnull=suspended).update(suspended_at=at):
            tenant.suspended_at = at
            for hook in SUSPENSION_HOOKS if suspended else ():
                hook(tenant)
            chains.append_event(
                tenant.chain, access.actor, Action.TENANT_SUSPENDED if suspended else Action.TENANT_RESUMED
            )


def begin_deletion(access: Access, tenant: Tenant) -> None:
    """Mark a tenant as being deleted, which refuses its keys and staff for good."""
    access.require(Permission.MANAGE, tenant.parts[:-1])
    with locked(tenant.lock_path):
        require_not_deleted(tenant)
        tenant.closed_at = timezone.now()
        tenant.save(update_fields=["closed_at"])
        chains.append_event(tenant.chain, access.actor, Action.TENANT_CLOSED)


def leave_tombstones(access: Access, tenant: Tenant) -> None:
    """Leave tombstones for a tenant that has been emptied, and for those below it. Their slugs are then free."""
    access.require(Permission.MANAGE, tenant.parts[:-1])
    require_locked(tenant.lock_path)
    now = timezone.now()
    paths = {tenant.parent_id: tenant.parts[:-1]}
    for node in list_accessible_tenants(access.within(tenant.parts), deleted=True):
        paths[node.pk] = (*paths[node.parent_id], node.slug if node.deleted_at else f"{node.slug}~{node.pk}")
        row = Tenant.objects.filter(pk=node.pk)
        row.update(path="/".join(paths[node.pk]), closed_at=node.closed_at or now, deleted_at=node.deleted_at or now)
        if not node.deleted_at:
            chains.append_event(node.chain, access.actor, Action.TENANT_DELETED)
    chains.append_event(get_chain(tenant.parent), access.actor, Action.TENANT_DELETED, tenant=tenant.chain)
    tenant.refresh_from_db()


def require_not_deleted(tenant: Tenant) -> None:
    """Refuse a tenant whose deletion has begun or ended, however long ago `tenant` was read."""
    suspension.require_active(SYSTEM, (tenant, None))


def require_project_or_app(tenant: Tenant) -> None:
    if tenant.level == "org":
        raise Invalid(f"“{tenant.path}” is an org. Name a project or an app, such as {tenant.path}/PROJECT.")
