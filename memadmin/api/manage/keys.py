"""Issues, lists, rotates and revokes agents' keys."""

from typing import Any, Literal

from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.agents.keys import api_keys
from memadmin.agents.models import Agent, Key
from memadmin.api.inputs import Id, String, with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import CursorPageOut, FieldsIn, InTenantIn, ListingIn, dump_time
from memadmin.api.manage.tenants import Number
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid


class KeyIn(InTenantIn):
    """The fields after `rate_limit` are the agent's profile. What is left out of it stays as it is."""

    agent: Id
    user: Id | None = Field(None, description="Confines the key to the person with this id.")
    expires_in: Number = Field(None, description="Days. By default it never expires.")
    rate_limit: Number = Field(None, description="The most calls a minute for this key.")

    scope_mode: Literal["user", "agent", "both"] = "user"
    user_id: String = Field("", description="Puts every message under one person. It does not confine the key.")
    agent_id: String = ""
    room_as_run: bool = False
    context_limit: Number = 5
    context_heading: String = ""
    context_dates: bool = False
    auto_save: bool = False
    namespace_mode: Literal["per_agent", "shared"] = "per_agent"
    shared_namespace: String = ""
    auto_capture: bool = True
    capture_patterns: list[str] = []
    capture_rules: dict[str, Any] = {}
    read_only: bool = False
    allow_wipe: bool = False
    allow_webhooks: bool = False

    model_config = with_example(tenant="acme/bot/ladle", agent="assistant", auto_save=True)


class RotationIn(FieldsIn):
    overlap_hours: int = Field(24, ge=0, le=api_keys.MAX_OVERLAP_HOURS, description="How long the old key goes on.")


class KeyOut(TypedDict):
    prefix: str
    tenant: str
    agent: str
    user: str | None
    state: str
    rotated: bool
    rate_limit: int | None
    created_at: str | None
    expires_at: str | None
    last_used_at: str | None


class IssuedKeyOut(KeyOut):
    """`key` is there once. It is null if an earlier call has made this key."""

    key: str | None


def create_key(request: TokenRequest, fields: KeyIn) -> IssuedKeyOut:
    """Create or update an agent, and issue a key, unless it has a working one for the same person."""
    if "user" in fields.model_fields_set and not fields.user:
        raise Invalid("`user` is null. Leave it out for a key that reaches everyone.", field="user")
    tenant = fields.get_tenant(request, Permission.DEVELOP)
    profile = {name: "" if value is None else value for name, value in fields.get_sent(*Agent.SETTINGS).items()}
    key, token = api_keys.ensure_key(
        request.access,
        tenant,
        agent=fields.agent,
        settings=profile,
        days=fields.expires_in,
        rate_limit=fields.rate_limit,
        user_id=fields.user,
    )
    return IssuedKeyOut(**_dump_key(key), key=token)


def list_keys(request: TokenRequest, listing: Query[ListingIn]) -> CursorPageOut[KeyOut]:
    """The keys at and below a tenant, dead ones too."""
    return listing.dump_page(api_keys.select_keys(listing.narrow(request, Permission.DEVELOP)), _dump_key)


def rotate_key(request: TokenRequest, prefix: str, rotation: Query[RotationIn]) -> IssuedKeyOut:
    """Issue a key to replace this one, which stops when the overlap ends."""
    old = api_keys.get_key(request.access, prefix)
    successor = (
        api_keys.find_current_key(old.agent, old.user_id or None) if old.rotated and not old.revoked_at else None
    )
    if successor:
        return IssuedKeyOut(**_dump_key(successor), key=None)
    token = api_keys.rotate_key(request.access, prefix, overlap_hours=rotation.overlap_hours)
    return IssuedKeyOut(**_dump_key(api_keys.get_key(request.access, token)), key=token)


def revoke_key(request: TokenRequest, prefix: str) -> KeyOut:
    """Stop a key from working, at once."""
    return _dump_key(api_keys.revoke_key(request.access, prefix))


def _dump_key(key: Key) -> KeyOut:
    return KeyOut(
        prefix=key.prefix,
        tenant=key.agent.tenant.path,
        agent=key.agent.name,
        user=key.user_id or None,
        state=key.state,
        rotated=key.rotated,
        rate_limit=key.rate_limit,
        created_at=dump_time(key.created_at),
        expires_at=dump_time(key.expires_at),
        last_used_at=dump_time(key.last_used_at),
    )
