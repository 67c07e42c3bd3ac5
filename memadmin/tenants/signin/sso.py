"""Single sign-on: OpenID Connect's code flow, with PKCE, at the provider that the operator's settings name."""

import base64
import hashlib
import secrets
from typing import Any
from urllib.parse import quote_plus, urlsplit

import httpx
from django.conf import settings
from django.db.models import F
from django.utils.crypto import constant_time_compare
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from memadmin.core.errors import Forbidden, NotFound, Unavailable
from memadmin.core.outbound import ExternalService
from memadmin.tenants.models import Staff, Tenant

PROVIDER_NAME = "The sign-on provider"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
LEEWAY_SECONDS = 60

Attempt = dict[str, str]  # Kept in the session between the two halves.


def begin_sign_on(callback: str, host: Tenant | None) -> tuple[str, Attempt]:
    """Return where to send the browser, and what its return must match."""
    attempt = {name: secrets.token_urlsafe(48) for name in ("state", "nonce", "verifier")}
    attempt |= {"callback": callback, "host": host.chain if host else ""}
    challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt["verifier"].encode()).digest()).decode().rstrip("=")
    query = {
        "response_type": "code",
        "scope": "openid email",
        "client_id": settings.OIDC_CLIENT_ID,
        "redirect_uri": callback,
        "state": attempt["state"],
        "nonce": attempt["nonce"],
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    return str(httpx.URL(_discover()["authorization_endpoint"]).copy_merge_params(query)), attempt


def finish_sign_on(attempt: Attempt | None, host: Tenant | None, *, state: str, code: str) -> Staff:
    """Return the member of staff whose address the provider vouches for. It creates nobody."""
    host_chain = host.chain if host else ""
    if not attempt or attempt.get("host") != host_chain or not constant_time_compare(attempt["state"], state):
        raise Forbidden("This sign-on was not started in this browser, or is over. Start again.", code="sso_state")
    if not code:
        raise Forbidden("The provider did not sign you in.", code="sso_denied")
    provider = _discover()
    tokens = _redeem_code(provider, attempt, code)
    claims = _verify_token(provider, tokens.get("id_token"), attempt["nonce"])
    if "email_verified" not in claims and "userinfo_endpoint" in provider:
        userinfo = _call(provider["userinfo_endpoint"], authorization=f"Bearer {tokens.get('access_token')}")
        claims = userinfo if userinfo.get("sub") == claims["sub"] else {}
    email = claims.get("email")
    if claims.get("email_verified") not in (True, "true") or not isinstance(email, str):
        raise Forbidden("The provider has not verified your email address.", code="sso_unverified")
    # Beyond ASCII, a change of case can turn one address into another.
    return _find_account(email.lower() if email.isascii() and email.isprintable() else "", host)


def _find_account(email: str, host: Tenant | None) -> Staff:
    """Return the address's account. A host's owner could catch the provider's code, so a host opens only their own."""
    accounts = Staff.objects.filter(email=email, memberships__isnull=False).order_by(F("home").asc(nulls_first=True))
    for staff in accounts:
        if not host or (staff.home and host in staff.home.lineage):
            return staff
    if host:
        advice = "Ask your admin for an invitation, or sign in where your account was made."
        message = f"Single sign-on here opens only the accounts of {host.name}, and your address has none. {advice}"
        raise Forbidden(message, code="sso_other_host")
    raise Forbidden("Your address has no role here. Ask your admin for an invitation.", code="sso_unknown")


def _discover() -> dict[str, Any]:
    if not settings.OIDC_ISSUER:
        raise NotFound("Single sign-on is not set up here.")
    provider = _call(settings.OIDC_ISSUER.rstrip("/") + "/.well-known/openid-configuration")
    if str(provider.get("issuer")).rstrip("/") != settings.OIDC_ISSUER.rstrip("/"):
        raise Unavailable(f"{PROVIDER_NAME} names another issuer than MEMADMIN_OIDC_ISSUER does.", code="sso_issuer")
    schemes = ("https://", f"{urlsplit(settings.OIDC_ISSUER).scheme}://")
    needed = {"authorization_endpoint", "token_endpoint", "jwks_uri", *provider.keys() & {"userinfo_endpoint"}}
    if not all(str(provider.get(name)).startswith(schemes) for name in needed):
        raise Unavailable(f"{PROVIDER_NAME} lacks an endpoint, or has one without HTTPS.", code="sso_endpoints")
    return provider


def _redeem_code(provider: dict[str, Any], attempt: Attempt, code: str) -> dict[str, Any]:
    client = settings.OIDC_CLIENT_ID
    secret = settings.OIDC_CLIENT_SECRET
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": attempt["callback"],
        "code_verifier": attempt["verifier"],
    }
    if "client_secret_basic" not in provider.get("token_endpoint_auth_methods_supported", ["client_secret_basic"]):
        return _call(provider["token_endpoint"], form=form | {"client_id": client, "client_secret": secret})
    pair = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    return _call(provider["token_endpoint"], form=form, authorization=f"Basic {pair}")


def _verify_token(provider: dict[str, Any], token: object, nonce: str) -> dict[str, Any]:
    keys: Any = _call(provider["jwks_uri"])
    expected = jwt.JWTClaimsRegistry(
        leeway=LEEWAY_SECONDS,
        iss={"essential": True, "value": provider["issuer"]},
        aud={"essential": True, "value": settings.OIDC_CLIENT_ID},
        azp={"value": settings.OIDC_CLIENT_ID},
        nonce={"essential": True, "value": nonce},
        sub={"essential": True},
        exp={"essential": True},
    )
    try:
        claims = jwt.decode(str(token), KeySet.import_key_set(keys), ALGORITHMS).claims
        expected.validate(claims)
    except (JoseError, ValueError, KeyError, TypeError):
        message = "The provider's token is not signed by it, not meant for this sign-on, or has expired."
        raise Forbidden(message, code="sso_token") from None
    return claims


def _call(url: str, *, form: dict[str, str] | None = None, authorization: str = "") -> dict[str, Any]:
    """Call the provider. Only the issuer's own host, which the operator named, may be a private one."""
    service = ExternalService(PROVIDER_NAME, url, trusted=urlsplit(url).netloc == urlsplit(settings.OIDC_ISSUER).netloc)
    headers = {"Authorization": authorization} if authorization else {}
    message = f"{PROVIDER_NAME} refused. Start again, or have an operator check MEMADMIN_OIDC_*."
    refused = Unavailable(message, code="sso_refused")
    try:
        response = service.call("POST" if form else "GET", "", form=form, headers=headers, safe=not form)
    except Unavailable as failure:
        raise refused if failure.code == "backend_key" else failure from None
    if response.is_error:
        raise refused
    answer = service.json(response)
    if not isinstance(answer, dict):
        raise service.make_garbled_error()
    return answer
