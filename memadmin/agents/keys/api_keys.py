"""Issues, finds, rotates and revokes agents' keys."""

from collections.abc import Mapping
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.agents.models import Agent, Key
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.core.access import Access, Actor, Confinement, Grant, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Forbidden, Invalid, NotFound
from memadmin.core.secrets import get_token_prefix, hash_token, make_token
from memadmin.core.unicode import list_spellings
from memadmin.core.validation import clean_id
from memadmin.people import directory, suppression
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.tokens.models import MAX_DAYS
from memadmin.trail import chains
from memadmin.trail.actions import Action

MAX_OVERLAP_HOURS = 30 * 24


def issue_key(
    access: Access,
    tenant: Tenant,
    *,
    agent: str,
    settings: Mapping[str, object] | None = None,
    days: int | None = None,
    rate_limit: int | None = None,
    user_id: str | None = None,
) -> str:
    """Create or update an agent, and return a new key for it. Only its digest is kept, so it is shown once.

    With `user_id`, the key is confined to that person.
    """
    user_id = "" if user_id is None else clean_id(user_id, "user")  # A blank one must not give a key to everyone.
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A key that expires lasts from 1 to {MAX_DAYS:,} days.", field="days")
    with locked(tenant.lock_path):
        owner = save_profile(access, tenant, agent, settings or {})
        return _create_key(access, owner, timedelta(days=days) if days else None, rate_limit, user_id)[1]


def ensure_key(
    access: Access,
    tenant: Tenant,
    *,
    agent: str,
    settings: Mapping[str, object],
    user_id: str | None,
    **limits: int | None,
) -> tuple[Key, str | None]:
    """Save an agent, and return its current key for this person or for all. Only a new one comes with its token."""
    with locked(tenant.lock_path):
        key = find_current_key(save_profile(access, tenant, agent, settings), user_id)
        if not key:
            token = issue_key(access, tenant, agent=agent, settings=None, user_id=user_id, **limits)
            return get_key(access, token), token
        days = (key.expires_at - key.created_at).days if key.expires_at else None
        current = {"days": days, "rate_limit": key.rate_limit}
        if any(value not in (None, current[name]) for name, value in limits.items()):
            raise Conflict(f"This agent has the key {key.prefix}, with another lifetime or limit. Revoke that first.")
        return key, None


def rotate_key(access: Access, prefix: str, *, overlap_hours: int) -> str:
    """Return a new key with the old one's lifetime, limit and person. The old one works until the overlap ends."""
    if not 0 <= overlap_hours <= MAX_OVERLAP_HOURS:
        raise Invalid(f"An overlap lasts from 0 to {MAX_OVERLAP_HOURS} hours.", field="overlap_hours")
    with locked(get_key(access, prefix).agent.tenant.lock_path):
        old = get_key(access, prefix)
        if old.revoked_at or old.rotated:
            raise Conflict("That key has already been revoked or rotated. Rotate its successor, or issue a new one.")
        lifetime = old.expires_at - old.created_at if old.expires_at else None
        new, token = _create_key(access, old.agent, lifetime, old.rate_limit, old.user_id)
        old.rotated = True
        old.expires_at = min(filter(None, [old.expires_at, new.created_at + timedelta(hours=overlap_hours)]))
        old.save(update_fields=["rotated", "expires_at"])
        chain = old.agent.tenant.chain
        chains.append_event(chain, access.actor, Action.KEY_ROTATED, agent=old.agent_id, key=old.ref, to=new.ref)
        return token


def get_key_access(key: Key) -> Access:
    agent = key.agent
    permissions = {Permission.READ} if key.live else set()
    if permissions and not agent.read_only:
        permissions |= {Permission.WRITE, Permission.DELETE}
        if agent.allow_wipe:
            permissions.add(Permission.WIPE)
    confinement = None
    if key.person:
        permissions.discard(Permission.WIPE)
        confinement = Confinement(key.user_id, agent.tenant.app_id, agent.agent_id or agent.default_id)
    elif key.live and agent.allow_webhooks:
        permissions.add(Permission.SUBSCRIBE)
    grant = Grant(agent.tenant.parts, frozenset(permissions))
    return Access(Actor(key.ref, agent.name), (grant,), confinement=confinement)


def find_current_key(agent: Agent, user_id: str | None) -> Key | None:
    """Return the agent's newest working key for this person, or for everyone, that is not being replaced."""
    ids = list_spellings(clean_id(user_id, "user")) if user_id is not None else [""]
    return agent.keys.filter(Key.match_live(), rotated=False, user_id__in=ids).order_by("pk").last()


def list_keys(access: Access) -> list[Key]:
    return list(select_keys(access).order_by("agent__tenant__path", "agent__name", "pk"))


def get_key(access: Access, prefix: str) -> Key:
    """Return the key with this prefix. A whole token is accepted too."""
    keys = select_keys(access)
    prefix = get_token_prefix(prefix)
    key = keys.filter(prefix=prefix).first() if prefix.isprintable() else None
    if not key:
        raise NotFound("No key has that prefix. The list of keys shows each one's.")
    return key


@locked()
def revoke_key(access: Access, prefix: str) -> Key:
    """Revoke a key. It takes no lock on the tenant, so a leaked key is stopped at once, however busy that is."""
    key = get_key(access, prefix)
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        chains.append_event(key.agent.tenant.chain, access.actor, Action.KEY_REVOKED, agent=key.agent_id, key=key.ref)
    key.refresh_from_db(fields=["revoked_at"])
    return key


def _create_key(
    access: Access, agent: Agent, lifetime: timedelta | None, rate_limit: int | None, user_id: str
) -> tuple[Key, str]:
    _require_no_mask(access, agent.tenant)
    token = make_token("mak")
    key = Key(agent=agent, prefix=get_token_prefix(token), digest=hash_token(token), user_id=user_id)
    if user_id:  # They are listed, so that an erasure finds the key of someone who has no memory.
        key.person = directory.get_or_create_person(agent.tenant.project.pk, agent.tenant.app_id, user_id).digest
        suppression.require_not_erasing([key.person])
    key.expires_at = key.created_at + lifetime if lifetime else None
    set_fields(key, {"rate_limit": rate_limit}, allowed=["rate_limit"])
    key.save()
    people = filter(None, [key.person])
    chains.append_event(agent.tenant.chain, access.actor, Action.KEY_ISSUED, people=people, agent=agent.pk, key=key.ref)
    return key, token


def _require_no_mask(access: Access, tenant: Tenant) -> None:
    """Refuse a key to someone who could read masked memories with it, and in no other way."""
    if access.allows(Permission.EXPORT, tenant.parts):
        return
    if tenant.policy("masking") == "on" or Tenant.objects.filter(parent=tenant, masking="on").exists():
        raise Forbidden("Memories are masked here, and a key reads them all. Ask an admin for one.", code="masked")


def select_keys(access: Access) -> QuerySet[Key]:
    access.require(Permission.DEVELOP)
    return Key.objects.filter(agent__tenant__in=select_accessible_tenants(access, Permission.DEVELOP)).select_related(
        "agent__tenant__parent__parent", "agent__tenant__connection", "agent__tenant__parent__connection"
    )
