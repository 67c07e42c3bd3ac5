"""Issues, finds, rotates and revokes agents' keys."""

import secrets
from collections.abc import Mapping
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.agents.models import Agent, Key
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.core.access import Access, Actor, Grant, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.secrets import hash_token
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

MAX_DAYS = 3650
MAX_OVERLAP_HOURS = 30 * 24


def issue_key(
    access: Access,
    tenant: Tenant,
    *,
    agent: str,
    settings: Mapping[str, object] | None = None,
    days: int | None = None,
    rate_limit: int | None = None,
) -> str:
    """Create or update an agent, and return a new key for it. Only its digest is kept, so it is shown once."""
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A key that expires lasts from 1 to {MAX_DAYS:,} days.", field="days")
    with locked(tenant.lock_path):
        owner = save_profile(access, tenant, agent, settings or {})
        return _create_key(access, owner, timedelta(days=days) if days else None, rate_limit)[1]


def rotate_key(access: Access, prefix: str, *, overlap_hours: int) -> str:
    """Return a new key with the old one's lifetime and rate limit. The old one works until the overlap ends."""
    if not 0 <= overlap_hours <= MAX_OVERLAP_HOURS:
        raise Invalid(f"An overlap lasts from 0 to {MAX_OVERLAP_HOURS} hours.", field="overlap_hours")
    with locked(get_key(access, prefix).agent.tenant.lock_path):
        old = get_key(access, prefix)
        if old.revoked_at or old.rotated:
            raise Conflict("That key has already been revoked or rotated. Rotate its successor, or issue a new one.")
        lifetime = old.expires_at - old.created_at if old.expires_at else None
        new, token = _create_key(access, old.agent, lifetime, old.rate_limit)
        old.rotated = True
        old.expires_at = min(filter(None, [old.expires_at, new.created_at + timedelta(hours=overlap_hours)]))
        old.save(update_fields=["rotated", "expires_at"])
        chain = old.agent.tenant.chain
        chains.append_event(chain, access.actor, Action.KEY_ROTATED, agent=old.agent_id, key=old.ref, to=new.ref)
        return token


def get_key_access(key: Key) -> Access:
    permissions = {Permission.READ} if key.live else set()
    if permissions and not key.agent.read_only:
        permissions |= {Permission.WRITE, Permission.DELETE}
        if key.agent.allow_wipe:
            permissions.add(Permission.WIPE)
    return Access(Actor(key.ref, key.agent.name), (Grant(key.agent.tenant.parts, frozenset(permissions)),))


def list_keys(access: Access) -> list[Key]:
    return list(_get_managed_keys(access).order_by("agent__tenant__path", "agent__name", "pk"))


def get_key(access: Access, prefix: str) -> Key:
    """Return the key with this prefix. A whole token is accepted too."""
    keys = _get_managed_keys(access)
    prefix = "_".join(prefix.strip().split("_")[:2])
    key = keys.filter(prefix=prefix).first() if prefix.isprintable() else None
    if not key:
        raise NotFound("No key has that prefix. `memadmin key list TENANT` shows them.")
    return key


@locked()
def revoke_key(access: Access, prefix: str) -> Key:
    """Revoke a key. It takes no lock on the tenant, so a leaked key is stopped at once, however busy that is."""
    key = get_key(access, prefix)
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        chains.append_event(key.agent.tenant.chain, access.actor, Action.KEY_REVOKED, agent=key.agent_id, key=key.ref)
    key.refresh_from_db(fields=["revoked_at"])
    return key


def _create_key(access: Access, agent: Agent, lifetime: timedelta | None, rate_limit: int | None) -> tuple[Key, str]:
    prefix = f"mak_{secrets.token_hex(5)}"
    token = f"{prefix}_{secrets.token_hex(24)}"
    key = Key(agent=agent, prefix=prefix, digest=hash_token(token))
    key.expires_at = key.created_at + lifetime if lifetime else None
    set_fields(key, {"rate_limit": rate_limit}, allowed=["rate_limit"])
    key.save()
    chains.append_event(agent.tenant.chain, access.actor, Action.KEY_ISSUED, agent=agent.pk, key=key.ref)
    return key, token


def _get_managed_keys(access: Access) -> QuerySet[Key]:
    access.require(Permission.MANAGE)
    return Key.objects.filter(agent__tenant__in=select_accessible_tenants(access, Permission.MANAGE)).select_related(
        "agent__tenant__parent__parent", "agent__tenant__connection", "agent__tenant__parent__connection"
    )
