"""Brings a tenant to a wanted state in one transaction. Asking for the same state again changes nothing."""

from collections.abc import Mapping
from typing import Any

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.insights.review import rules
from memadmin.memories import people_index
from memadmin.privacy.requests import plans
from memadmin.site.tenant_admin import counts, partners
from memadmin.tenants import tree
from memadmin.tenants.brands import appearance, images
from memadmin.tenants.models import APP_DEPTH, Tenant
from memadmin.tenants.permissions import split_path


def put_tenant(access: Access, path: str, values: Mapping[str, Any]) -> Tenant:
    """Create what is missing of the path, and apply the values.

    They are any of `tree.SETTINGS`, images as data URLs, `require_approval`, `review_rules` and `suspended`.
    """
    parts = split_path(path)
    if not any(access.allows(permission, parts) for permission in Permission):
        raise NotFound(f"There is no tenant “{path}”.")
    access.require(Permission.MANAGE, parts)
    lock_path = tree.find_creation_lock_path(path)
    is_new = not Tenant.objects.filter(path="/".join(parts)).exists()
    if is_new and len(parts) == APP_DEPTH and not values.get("adopt"):
        _require_unused(access, parts)
    pngs = {kind: _read_image(values[kind], kind) for kind in appearance.IMAGE_FIELDS if kind in values}
    with locked(lock_path):
        tenant = tree.add_tenant(access, path)
        people_index.configure_tenant(access, tenant, _select_settings(tenant, values))
        appearance.save_brand(
            access,
            tenant,
            {kind: png for kind, png in pngs.items() if png != appearance.get_png(getattr(tenant, kind))},
        )
        _set_rules(access, tenant, values)
        if values.get("suspended") not in (None, bool(tenant.suspended_at)):
            tree.suspend(access, tenant, suspended=values["suspended"])
    if is_new:
        counts.request_recount(access.within(tenant.parts))
    return Tenant.objects.get(pk=tenant.pk)


def _require_unused(access: Access, parts: tuple[str, ...]) -> None:
    try:
        partners.require_unused(access, Tenant.objects.filter(path="/".join(parts[:-1])).first(), parts[-1])
    except Conflict as conflict:
        raise Conflict(str(conflict).replace("Tick this", "Send `adopt: true`"), field="adopt") from None


def _read_image(url: str | None, kind: str) -> bytes:
    return images.from_data_url(url, kind) if url else b""


def _select_settings(tenant: Tenant, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values for `tree.configure`. A limit that stays as it is needs no role above the tenant."""
    sent = {name: values[name] for name in tree.SETTINGS if name in values}
    changed = {name: value for name, value in sent.items() if name not in tree.LIMITS or value != getattr(tenant, name)}
    blanks = dict.fromkeys(tree.SETTINGS, "") | {"require_totp": False}
    return {name: blanks[name] if value is None else value for name, value in changed.items()}


def _set_rules(access: Access, tenant: Tenant, values: Mapping[str, Any]) -> None:
    if values.get("review_rules"):
        rules.set_rules(access, tenant, values["review_rules"])
    required = values.get("require_approval")
    if required is not None and not tenant.parent:
        plans.set_approval(access, tenant, required=required)
    elif required not in (None, plans.requires_approval(tenant.org)):
        raise Invalid("`require_approval` is set on an org.", field="require_approval")
