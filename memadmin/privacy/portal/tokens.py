"""The tokens in the portal's addresses.

Each names its tenant under a signature. So a page keeps its brand, and may be framed, after the visit's row has gone.
"""

import secrets
from dataclasses import dataclass

from django.core import signing

from memadmin.core.secrets import keyed_hash
from memadmin.tenants.models import Tenant


@dataclass(frozen=True, repr=False)
class PortalToken:
    tenant: Tenant
    request_id: int | None  # Only in the token that confirms a privacy request.


def make_secret_token(tenant: Tenant) -> str:
    return _get_signer().sign(f"{tenant.pk}..{secrets.token_urlsafe(24)}")


def derive_secret_token(tenant: Tenant, link_token: str, nonce: str) -> str:
    return _get_signer().sign(f"{tenant.pk}..{keyed_hash('portal session', link_token, nonce)}")


def make_person_token(session_token: str, digest: str) -> str:
    """Return what tells whose session a form was from, once that has ended."""
    return signing.Signer(salt=session_token).sign(digest)


def read_person_token(session_token: str, token: str) -> str:
    try:
        return signing.Signer(salt=session_token).unsign(token)
    except signing.BadSignature:
        return ""


def make_request_token(tenant: Tenant, request_id: int) -> str:
    return _get_signer().sign(f"{tenant.pk}.{request_id}.")


def read_token(token: str) -> PortalToken | None:
    try:
        tenant_id, request_id, _ = _get_signer().unsign(token).split(".")
    except signing.BadSignature:
        return None
    tenant = Tenant.objects.filter(pk=tenant_id).first()
    return PortalToken(tenant, int(request_id) if request_id else None) if tenant else None


def _get_signer() -> signing.Signer:
    return signing.Signer(salt="portal", sep="~")
