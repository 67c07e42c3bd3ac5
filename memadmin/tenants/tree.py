"""Creates and configures orgs, projects and apps."""

import re
from collections.abc import Mapping

from django.db import transaction

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.fields import set_fields
from memadmin.tenants.models import LEVELS, Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
LIMITS = ("rate_limit", "call_quota", "memory_quota")
SETTINGS = ("name", "mem0_id", "product_name", "accent", "undo_days", "name_key", "email_key", "require_totp", *LIMITS)


@transaction.atomic
def add_tenant(access: Access, path: str) -> Tenant:
    """Create whatever part of org[/project[/app]] is missing."""
    parts = tuple(part.strip() for part in path.strip().strip("/").split("/"))
    if len(parts) > len(LEVELS) or not all(map(SLUG.fullmatch, parts)):
        raise Invalid(
            "Write a tenant as org, org/project or org/project/app. Each part starts with a letter or digit, "
            "and has up to 64 letters, digits, dots, dashes and underscores."
        )
    access.require(Permission.MANAGE, parts)
    tenant = None
    for depth, slug in enumerate(parts):
        parent, here = tenant, "/".join(parts[: depth + 1])
        if (tenant := Tenant.objects.filter(path__iexact=here).first()) is None:
            access.require(Permission.MANAGE, parts[:depth])
            tenant = Tenant.objects.create(parent=parent, path=here, name=slug)
            chains.append(tenant.chain, access.actor, Action.TENANT_ADDED)
            # The chain above names the new one, so that a whole chain cannot go missing unnoticed.
            above = parent.chain if parent else chains.INSTALLATION
            chains.append(above, access.actor, Action.TENANT_ADDED, tenant=tenant.chain)
        elif tenant.path != here:
            raise Conflict(f"“{tenant.path}” exists, and differs from “{here}” only in letter case.")
    assert tenant is not None
    return tenant


@transaction.atomic
def configure(access: Access, tenant: Tenant, values: Mapping[str, object]) -> list[str]:
    """Set some of `SETTINGS`, and return the names of those that changed. A blank policy is inherited."""
    access.require(Permission.MANAGE, tenant.parts)
    if values.keys() & LIMITS:  # Set from above, or a partner's admin could lift their own.
        access.require(Permission.MANAGE, tenant.parts[:-1])
    if values.get("mem0_id") and tenant.level == "app":
        raise Invalid("Only an org or a project has a `mem0_id`. An app's slug is its `app_id` at Mem0.")
    if changed := set_fields(tenant, values, allowed=SETTINGS):
        tenant.save(update_fields=changed)
        chains.append(tenant.chain, access.actor, Action.TENANT_UPDATED, fields=changed)
    return changed


def require_store(tenant: Tenant) -> None:
    if tenant.level == "org":
        raise Invalid(f"“{tenant.path}” is an org. Name a project or an app, such as {tenant.path}/PROJECT.")
