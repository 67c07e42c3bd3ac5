"""Sets a tenant's brand, and chooses the one to show."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.db import DatabaseError
from django.http import HttpRequest

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.models import BRAND_FIELDS, DEFAULT_BRAND, Staff, Tenant
from memadmin.tenants.sso import providers
from memadmin.trail import chains
from memadmin.trail.actions import Action

TEXT_FIELDS = ("product_name", "accent", "support_url", "host")
IMAGE_FIELDS = ("logo", "favicon")


def save_brand(access: Access, tenant: Tenant, values: Mapping[str, Any], *, leaving: str = "") -> list[str]:
    """Set some of the brand, and return the changed fields. Blanks are inherited. Images come from `images.reencode`.

    A host that is in use, or that a provider sends staff back to, is left only if `leaving` names it.
    """
    access.require(Permission.MANAGE, tenant.parts)
    with locked(tenant.lock_path):
        tenant.refresh_from_db(fields=BRAND_FIELDS)
        moves = "host" in values and tenant.host != hosts.clean_host(values["host"], tenant)
        if moves and (tenant.host or providers.list_served(access, tenant)) and leaving != hosts.get_host_name(tenant):
            raise Conflict("Tick this to confirm, and save again.", code="host_in_use", field="leaving")
        changed = tree.configure(access, tenant, {name: values[name] for name in TEXT_FIELDS if name in values})
        changed_images = [kind for kind in IMAGE_FIELDS if kind in values and (values[kind] or getattr(tenant, kind))]
        for kind in changed_images:
            BrandImage.objects.filter(tenant=tenant, token=getattr(tenant, kind)).delete()
            setattr(tenant, kind, secrets.token_hex(16) if values[kind] else "")
            if values[kind]:
                BrandImage.objects.create(tenant=tenant, token=getattr(tenant, kind), png=values[kind])
        if changed_images:
            tenant.save(update_fields=changed_images)
            chains.append_event(tenant.chain, access.actor, Action.TENANT_UPDATED, fields=changed_images)
        return changed + changed_images


def copy_brand(access: Access, source: Tenant, target: Tenant) -> list[str]:
    """Give `target` what `source` sets itself, but for the host and the support link, which are its alone."""
    access.require(Permission.MANAGE, source.parts)
    texts = {"product_name": source.product_name, "accent": source.accent}
    return save_brand(access, target, texts | {kind: get_png(getattr(source, kind)) for kind in IMAGE_FIELDS})


def get_png(token: str) -> bytes:
    image = BrandImage.objects.filter(token=token).first() if token else None
    return bytes(image.png) if image else b""


def get_shared_brand(tenants: Sequence[Tenant | None]) -> dict[str, Any]:
    """Return the brand that all the tenants have, or else their nearest common ancestor's. None is the installation."""
    present = [tenant for tenant in tenants if tenant]
    if not present or len(present) < len(tenants):
        return DEFAULT_BRAND
    if all(tenant.brand == present[0].brand for tenant in present):
        return present[0].brand
    common = [ancestor for ancestor in present[0].lineage if all(ancestor in tenant.lineage for tenant in present)]
    return common[-1].brand if common else DEFAULT_BRAND


def get_staff_brand(staff: Staff) -> dict[str, Any]:
    return get_shared_brand([role.tenant for role in staff.memberships.select_related("tenant__parent__parent")])


def get_request_brand(request: HttpRequest) -> dict[str, Any]:
    """Return the brand of the chosen tenant, or else of the host, or else of the visitor's own tenants."""
    if tenant := getattr(request, "tenant", None) or hosts.get_host_tenant(request):
        return tenant.brand
    staff = getattr(request, "user", None)
    with suppress(DatabaseError):  # This may be the page that reports the database's failure.
        if isinstance(staff, Staff):
            return get_staff_brand(staff)
    return DEFAULT_BRAND
