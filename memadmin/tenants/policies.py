"""Policies that protect people can be tightened from below, and never loosened.

Two things bind an admin: what the tenant above has in force, and what someone with a higher role has set on the tenant
itself. The second is kept in `Tenant.imposed`, as each protection's leeway by the depth of whoever set it. Leeway is a
number of days, or 0 for a rule that is on. Less is stricter, and None is no protection at all.
"""

from collections.abc import Mapping
from typing import Any

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import require_locked
from memadmin.core.errors import Forbidden, Invalid
from memadmin.tenants.models import DAY_POLICIES, ORG_DEPTH, Tenant

LABELS = {
    "masking": "Masking",
    "require_totp": "Two-step sign-in",
    "undo_days": "The undo window",
    "trace_days": "The time that traces are kept",
}
ON = 0


def enforce_protection(
    access: Access,
    tenant: Tenant,
    name: str,
    leeway: int | None,
    *,
    label: str,
    permission: Permission = Permission.MANAGE,
) -> bool:
    """Refuse to loosen what a higher role has set, and bind lower roles to this choice. Return whether that is new.

    Call it inside the transaction that changes the protection.
    """
    require_locked(tenant.lock_path)
    row = Tenant.objects.filter(pk=tenant.pk)
    tenant.imposed = row.values_list("imposed", flat=True).get()
    bound = get_imposed_limit(access, tenant, name, permission)
    if bound is not None and (leeway is None or leeway > bound):
        limit = f" It can be {bound} days at most." if name in DAY_POLICIES else ""
        message = f"{label} was set for {tenant.name} by someone with a higher role, so only they can loosen it.{limit}"
        raise Forbidden(message, code="set_from_above", field=name)
    depth = access.depth(permission, tenant.parts)
    before = tenant.imposed
    bounds = {level: value for level, value in before.get(name, {}).items() if int(level) < depth}
    if leeway is not None and depth < len(tenant.parts):
        bounds[str(depth)] = leeway
    tenant.imposed = {key: value for key, value in (before | {name: bounds}).items() if value}
    return tenant.imposed != before and bool(row.update(imposed=tenant.imposed))


def get_imposed_limit(
    access: Access, tenant: Tenant, name: str, permission: Permission = Permission.MANAGE
) -> int | None:
    """Return the most leeway that roles higher than this actor's have left on the tenant itself, if they set any."""
    depth = access.depth(permission, tenant.parts)
    return min((value for level, value in tenant.imposed.get(name, {}).items() if int(level) < depth), default=None)


def enforce_setting(access: Access, tenant: Tenant, name: str) -> bool:
    """Check and record the new value of one of the tenant's `LABELS`, as `enforce_protection` does."""
    value = getattr(tenant, name)
    parent = Tenant.objects.get(pk=tenant.pk).parent
    binds_anew = enforce_protection(access, tenant, name, _get_leeway(name, value), label=LABELS[name])
    if name == "masking" and value == "off" and parent and parent.policy(name) == "on":
        message = f"Masking is on above {tenant.name}, so it cannot be turned off here."
        raise Invalid(message, code="set_from_above", field=name)
    if name in DAY_POLICIES and value is not None and parent:
        max_days = _get_parent_limit(access, parent, tenant, name)
        if max_days is not None and value > max_days:
            message = f"{LABELS[name]} can be no longer here than in {parent.name}, where it is {max_days} days."
            raise Invalid(message, code="set_from_above", field=name)
    return binds_anew


def get_max_days(access: Access, tenant: Tenant, name: str) -> int | None:
    """Return the most days that this actor may set, or None if nothing above limits them."""
    inherited = _get_parent_limit(access, tenant.parent, tenant, name) if tenant.parent else None
    imposed = get_imposed_limit(access, tenant, name)
    return min((days for days in (inherited, imposed) if days is not None), default=None)


def is_fixed_on(access: Access, tenant: Tenant, name: str) -> bool:
    """Return whether masking or two-step sign-in is on here, and this actor cannot turn it off here."""
    inherited = tenant.parent is not None and _get_leeway(name, tenant.parent.policy(name)) == ON
    return inherited or get_imposed_limit(access, tenant, name) is not None


def get_copied_settings(access: Access, source: Tenant, target: Tenant) -> Mapping[str, Any]:
    """Return the settings that make a new tenant as strict as `source`, or as near as its own place allows."""
    values = {}
    for name in LABELS:
        value = source.policy(name)
        max_days = get_max_days(access, target, name) if name in DAY_POLICIES else None
        if _get_leeway(name, value) is None or (max_days is not None and value > max_days):
            continue
        if getattr(source, name) == value or value != target.policy(name):
            values[name] = value
    return values


def _get_parent_limit(access: Access, parent: Tenant, tenant: Tenant, name: str) -> int | None:
    """Return the limit that comes from the tenant above. The default binds only those who could not change it."""
    if parent.has_explicit_value(name):
        return parent.policy(name)
    return None if access.depth(Permission.MANAGE, tenant.parts) <= ORG_DEPTH else tenant.get_max_days(name)


def _get_leeway(name: str, value: Any) -> int | None:
    if name in DAY_POLICIES:
        return value
    return ON if value is True or value == "on" else None
