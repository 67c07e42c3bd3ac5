"""Issues, finds and revokes agents' keys."""

import secrets
from collections.abc import Mapping
from types import MappingProxyType

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.agents.profiles import save_profile
from memadmin.core.access import Access, Actor, Grant, Permission
from memadmin.core.errors import NotFound
from memadmin.core.secrets import token_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import covered
from memadmin.trail import chains
from memadmin.trail.actions import Action

_NO_SETTINGS: Mapping[str, object] = MappingProxyType({})


@transaction.atomic
def issue_key(access: Access, tenant: Tenant, *, agent: str, settings: Mapping[str, object] = _NO_SETTINGS) -> str:
    """Create or update an agent, and return a new key for it. Only its digest is kept, so it is shown once."""
    owner = save_profile(access, tenant, agent, settings)
    prefix = f"mak_{secrets.token_hex(5)}"
    token = f"{prefix}_{secrets.token_hex(24)}"
    key = Key.objects.create(agent=owner, prefix=prefix, digest=token_digest(token))
    chains.append(tenant.chain, access.actor, Action.KEY_ISSUED, agent=owner.pk, key=key.ref)
    return token


def find_key(token: str) -> Key | None:
    """The key that a request sent, even a revoked one."""
    return _keys().filter(digest=token_digest(token)).first() if token.isascii() else None


def access_for_key(key: Key) -> Access:
    agent, permissions = key.agent, set()
    if not key.revoked_at:
        permissions.add(Permission.READ)
        if not agent.read_only:
            permissions |= {Permission.WRITE, Permission.DELETE, *([Permission.WIPE] if agent.allow_wipe else [])}
    return Access(Actor(key.ref, agent.name), (Grant(agent.tenant.parts, frozenset(permissions)),))


def list_keys(access: Access) -> list[Key]:
    access.require(Permission.MANAGE)
    return list(_managed(access).order_by("agent__tenant__path", "agent__name", "pk"))


@transaction.atomic
def revoke_key(access: Access, prefix: str) -> Key:
    """Stop a key from working, at once. The whole key does as well as its prefix."""
    access.require(Permission.MANAGE)
    prefix = "_".join(prefix.strip().split("_")[:2])
    if not (key := _managed(access).filter(prefix=prefix).first() if prefix.isprintable() else None):
        raise NotFound("No key has that prefix. `memadmin key list TENANT` shows them.")
    if not key.revoked_at:
        key.revoked_at = timezone.now()
        key.save(update_fields=["revoked_at"])
        chains.append(key.agent.tenant.chain, access.actor, Action.KEY_REVOKED, agent=key.agent_id, key=key.ref)
    return key


def _keys() -> QuerySet[Key]:
    return Key.objects.select_related(
        "agent__tenant__parent__parent", "agent__tenant__connection", "agent__tenant__parent__connection"
    )


def _managed(access: Access) -> QuerySet[Key]:
    return _keys().filter(agent__tenant__in=covered(access, Permission.MANAGE))
