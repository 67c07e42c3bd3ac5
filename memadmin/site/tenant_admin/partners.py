"""Starts a partner's app: blank, like another one, or on an `app_id` that is already in the data."""

from dataclasses import dataclass

from django.db import transaction

from memadmin.backends.filters import Field, equals
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.memories.stores import Stores
from memadmin.site.tenant_admin import app_copies, counts
from memadmin.tenants import tree
from memadmin.tenants.brands import appearance
from memadmin.tenants.models import Tenant


@dataclass(frozen=True)
class NewPartner:
    app: Tenant
    left_out: list[str]  # The kinds of setting that were not copied whole, since they could identify the other partner.


def create_tenant(access: Access, parent: Tenant | None, *, name: str, slug: str = "", adopt: bool = False) -> Tenant:
    """Create a tenant. An app takes over the memories that already have its id, so that must be meant."""
    if not adopt:
        _require_unused(access, parent, tree.make_slug(name, slug))
    tenant = tree.create_tenant(access, parent, name=name, slug=slug)
    counts.request_recount(access.within(tenant.parts))
    return tenant


def create_partner(
    access: Access,
    parent: Tenant,
    *,
    name: str,
    slug: str = "",
    adopt: bool = False,
    like: Tenant | None = None,
    with_brand: bool = False,
) -> NewPartner:
    """Create an app that is set up as `like` is. `with_brand` says that both are one partner's, who has one brand."""
    if parent.level != "project":
        raise Invalid("A partner's app goes in a project.", field="parent")
    if not adopt:
        _require_unused(access, parent, tree.make_slug(name, slug))  # Mem0 is not called inside a transaction.
    with transaction.atomic():
        app = create_tenant(access, parent, name=name, slug=slug, adopt=True)
        left_out = app_copies.copy_settings(access, like, app) if like else []
        if like and with_brand:
            appearance.copy_brand(access, like, app)
    return NewPartner(app, left_out)


def _require_unused(access: Access, parent: Tenant | None, slug: str) -> None:
    if not (parent and parent.level == "project") or parent.children.filter(path=f"{parent.path}/{slug}").exists():
        return
    stores = Stores(access.within(parent.parts), Permission.MANAGE)
    try:
        found = stores.page(equals(Field.APP_ID, slug), limit=1).memories
    except Unavailable as failure:
        message = f"Could not check for memories with this app_id. {failure} Tick this to go on, and adopt any."
        raise Conflict(message, field="adopt") from None
    if found:
        raise Conflict(
            f"Memories with the app_id “{slug}” are already in {parent.name}, and this app's staff would see them. "
            "Tick this if they are theirs, or choose another id.",
            field="adopt",
        )
