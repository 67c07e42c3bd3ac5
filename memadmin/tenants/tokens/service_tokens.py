"""Issues, finds and revokes service tokens."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid, NotFound
from memadmin.core.secrets import get_token_prefix, hash_token, make_token
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_acting_staff, get_chain, select_accessible_tenants
from memadmin.tenants.roles import Role
from memadmin.tenants.team.locks import get_roles_lock_path
from memadmin.tenants.team.members import require_grantable
from memadmin.tenants.tokens.models import MAX_DAYS, ServiceToken
from memadmin.trail import chains
from memadmin.trail.actions import Action

KIND = "mat"  # An agent's key starts with "mak".
_USE_PRECISION = timedelta(minutes=1)


def issue_token(access: Access, name: str, *, role: Role, tenant: Tenant | None, days: int | None = None) -> str:
    """Return a new token. Only its digest is kept, so it is shown once."""
    require_grantable(access, role, tenant)
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A token that expires lasts from 1 to {MAX_DAYS:,} days.", field="days")
    secret = make_token(KIND)
    token = ServiceToken(role=role, tenant=tenant, maker=get_acting_staff(access))
    set_fields(token, {"name": " ".join(validation.clean_label(name, "name").split())}, allowed=["name"])
    token.prefix = get_token_prefix(secret)
    token.digest = hash_token(secret)
    token.expires_at = token.created_at + timedelta(days=days) if days else None
    with locked(get_roles_lock_path(tenant)):
        suspension.require_no_tombstone(tenant)
        token.save()
        chains.append_event(
            get_chain(tenant), access.actor, Action.TOKEN_ISSUED, token=token.actor.ref, role=role.value
        )
    return secret


def find_token(secret: str) -> ServiceToken | None:
    """Return the token, even a dead one. It is never cached, so a revocation applies everywhere at once."""
    tokens = ServiceToken.objects.select_related("tenant__parent__parent", "maker")
    return tokens.filter(digest=hash_token(secret)).first() if secret.isascii() else None


def note_use(token: ServiceToken) -> None:
    now = timezone.now()
    if not token.last_used_at or token.last_used_at < now - _USE_PRECISION:
        with locked():
            ServiceToken.objects.filter(pk=token.pk).update(last_used_at=now)


def select_tokens(access: Access, permission: Permission = Permission.MANAGE) -> QuerySet[ServiceToken]:
    access.require(permission)
    tokens = ServiceToken.objects.select_related("tenant__parent__parent", "maker").order_by("-pk")
    if access.allows(permission, ()):
        return tokens
    return tokens.filter(tenant__in=select_accessible_tenants(access, permission))


def get_token(access: Access, prefix: str) -> ServiceToken:
    """Return the token with this prefix. The whole secret, or a name that only one live token has, is accepted too."""
    tokens = select_tokens(access)
    if prefix.isprintable():
        named = tokens.filter(ServiceToken.match_live(), name=prefix.strip())
        found = list(tokens.filter(prefix=get_token_prefix(prefix)) or named[:2])
        if len(found) > 1:
            raise Invalid("Several tokens have that name. Give its prefix, which the list of tokens shows.")
        if found:
            return found[0]
    raise NotFound("No token has that prefix. The list of tokens shows each one's.")


@locked()
def revoke_token(access: Access, prefix: str) -> ServiceToken:
    token = get_token(access, prefix)
    if ServiceToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        chains.append_event(get_chain(token.tenant), access.actor, Action.TOKEN_REVOKED, token=token.actor.ref)
    return token
