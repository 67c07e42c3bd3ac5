"""Speaks OpenID Connect's code flow, with PKCE and a nonce, and says whom a provider has signed in."""

import base64
import hashlib
import secrets
import string
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

import httpx
from django.utils.crypto import constant_time_compare
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import Key, KeySet, import_key
from joserfc.jws import JWSRegistry

from memadmin.core.errors import Forbidden, Invalid, Unavailable
from memadmin.core.outbound import ExternalService
from memadmin.core.validation import clean_email

PROVIDER_NAME = "The sign-on provider"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
LEEWAY_SECONDS = 60
MOST_SUBJECT_CHARACTERS = 255  # As OpenID Connect has it.

_ISSUER_SPELLINGS = {"https://accounts.google.com": ["accounts.google.com"]}

Attempt = dict[str, str]  # Kept in the session between the two halves.
Claims = dict[str, Any]


@dataclass(frozen=True)
class OidcClient:
    issuer: str
    client_id: str
    secret: str = field(repr=False)
    groups_claim: str = ""  # Blank if groups are not wanted.
    trusted: bool = False  # The operator's settings name it, so its own host may be a private one.


@dataclass(frozen=True, repr=False)
class SignedInUser:
    subject: str
    email: str  # In lower case. Blank unless the provider has verified it.
    groups: list[str]
    has_too_many_groups: bool  # Then the provider has sent none of them.


class _TokenRegistry(JWSRegistry):
    max_header_length = 64 * 1024  # A header may carry a chain of certificates.


def begin_sign_on(client: OidcClient, callback: str) -> tuple[str, Attempt]:
    """Return where to send the browser, and what its return must match."""
    provider = discover(client)
    attempt = {name: secrets.token_urlsafe(48) for name in ("state", "nonce", "verifier")} | {"callback": callback}
    challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt["verifier"].encode()).digest()).decode().rstrip("=")
    # Okta sends groups only for this scope. Entra and Google refuse a scope that they do not list.
    asks_for_groups = client.groups_claim and "groups" in _get_list(provider, "scopes_supported")
    query = {
        "response_type": "code",
        "scope": "openid email groups" if asks_for_groups else "openid email",
        "client_id": client.client_id,
        "redirect_uri": callback,
        "state": attempt["state"],
        "nonce": attempt["nonce"],
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    return str(httpx.URL(provider["authorization_endpoint"]).copy_merge_params(query)), attempt


def get_own_attempt(attempts: list[Attempt], *, callback: str, state: str) -> Attempt:
    """Refuse a return that this browser did not start.

    Each provider has a callback of its own, so that one cannot have another's code sent to it.
    """
    for attempt in attempts:
        if attempt["callback"] == callback and constant_time_compare(attempt["state"], state):
            return attempt
    raise Forbidden("This sign-on was not started in this browser, or is over. Start again.", code="sso_state")


def finish_sign_on(client: OidcClient, attempt: Attempt, code: str) -> SignedInUser:
    if not code:
        raise Forbidden("The provider did not sign you in.", code="sso_denied")
    provider = discover(client)
    tokens = _redeem_code(client, provider, attempt, code)
    claims = _verify_token(client, provider, tokens.get("id_token"), attempt["nonce"])
    userinfo = {}
    if "userinfo_endpoint" in provider and _is_thin(client, claims):
        bearer = "Bearer " + quote(str(tokens.get("access_token")), safe=string.punctuation, errors="replace")
        userinfo = _call(
            client, provider["userinfo_endpoint"], authorization=bearer, refusal="refused to say who you are"
        )
        userinfo = userinfo if userinfo.get("sub") == claims["sub"] else {}
    groups = _get_list(userinfo | claims, client.groups_claim) if client.groups_claim else []
    is_withheld = client.groups_claim in _get_object(claims, "_claim_names") or bool(claims.get("hasgroups"))
    return SignedInUser(
        subject=claims["sub"],
        email=_get_verified_email(claims if _says_if_verified(claims) else userinfo),
        groups=groups,
        has_too_many_groups=bool(client.groups_claim) and is_withheld and not groups,
    )


def discover(client: OidcClient) -> dict[str, Any]:
    issuer = client.issuer.rstrip("/")
    provider = _call(client, f"{issuer}/.well-known/openid-configuration", refusal="has no OpenID configuration there")
    if str(provider.get("issuer")).rstrip("/") != issuer:
        advice = "For Microsoft Entra ID, the issuer has your directory's id in it, and not “common”."
        raise Unavailable(f"{PROVIDER_NAME} names another issuer than the one that is set. {advice}", code="sso_issuer")
    schemes = ("https://", f"{urlsplit(issuer).scheme}://")
    needed = {"authorization_endpoint", "token_endpoint", "jwks_uri", *provider.keys() & {"userinfo_endpoint"}}
    if not all(str(provider.get(name)).startswith(schemes) and _is_url(provider[name]) for name in needed):
        raise Unavailable(f"{PROVIDER_NAME} lacks an endpoint, or has one without HTTPS.", code="sso_endpoints")
    return provider


def _is_url(text: str) -> bool:
    try:
        return bool(httpx.URL(text).host and urlsplit(text).netloc)
    except (httpx.InvalidURL, ValueError):
        return False


def _is_thin(client: OidcClient, claims: Claims) -> bool:
    """Return whether the token leaves something to the UserInfo endpoint, as Okta's does. Entra's has no more there."""
    lacks_groups = bool(client.groups_claim) and client.groups_claim not in claims
    return "xms_edov" not in claims and (lacks_groups or not _says_if_verified(claims))


def _says_if_verified(claims: Claims) -> bool:
    return "email_verified" in claims or "xms_edov" in claims


def _get_verified_email(claims: Claims) -> str:
    """Entra has no `email_verified`. Its `xms_edov` says that the directory owns the address's domain."""
    email = claims.get("email")
    is_verified = claims.get("email_verified", claims.get("xms_edov")) in (True, "true", "True", "1")
    # Beyond ASCII, a change of case can turn one address into another.
    if is_verified and isinstance(email, str) and email.isascii():
        with suppress(Invalid):
            return clean_email(email, "email").lower()
    return ""


def _get_list(claims: Claims, name: str) -> list[str]:
    value = claims.get(name)
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and item.isprintable()]


def _get_object(claims: Claims, name: str) -> Claims:
    value = claims.get(name)
    return value if isinstance(value, dict) else {}


def _redeem_code(client: OidcClient, provider: dict[str, Any], attempt: Attempt, code: str) -> dict[str, Any]:
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": attempt["callback"],
        "code_verifier": attempt["verifier"],
    }
    methods = _get_list(provider, "token_endpoint_auth_methods_supported")
    if methods and "client_secret_basic" not in methods:
        form |= {"client_id": client.client_id, "client_secret": client.secret}
        return _call(client, provider["token_endpoint"], form=form)
    pair = base64.b64encode(f"{quote_plus(client.client_id)}:{quote_plus(client.secret)}".encode()).decode()
    return _call(client, provider["token_endpoint"], form=form, authorization=f"Basic {pair}")


def _verify_token(client: OidcClient, provider: dict[str, Any], token: object, nonce: str) -> Claims:
    keys = _call(client, provider["jwks_uri"])
    expected = jwt.JWTClaimsRegistry(
        leeway=LEEWAY_SECONDS,
        iss={"essential": True, "values": [provider["issuer"], *_ISSUER_SPELLINGS.get(provider["issuer"], [])]},
        aud={"essential": True, "value": client.client_id},
        azp={"value": client.client_id},
        nonce={"essential": True, "value": nonce},
        sub={"essential": True},
        exp={"essential": True},
    )
    registry = _TokenRegistry(algorithms=ALGORITHMS, strict_check_header=False)
    message = "The provider's token is not signed by it, not meant for this sign-on, or has expired."
    try:
        claims = jwt.decode(str(token), KeySet(list(_import_keys(keys["keys"]))), registry=registry).claims
        expected.validate(claims)
    except (JoseError, ValueError, KeyError, TypeError):
        raise Forbidden(message, code="sso_token") from None
    subject = claims["sub"]
    if not (isinstance(subject, str) and subject.isprintable() and 0 < len(subject) <= MOST_SUBJECT_CHARACTERS):
        raise Forbidden(message, code="sso_token")
    return claims


def _import_keys(entries: list[Any]) -> Iterator[Key]:
    """Yield the keys of the kinds that are known. A provider may list others beside the one that it signs with."""
    for entry in entries:
        with suppress(JoseError, ValueError, KeyError, TypeError):
            yield import_key(entry)


def _call(
    client: OidcClient, url: str, *, form: dict[str, str] | None = None, authorization: str = "", refusal: str = ""
) -> dict[str, Any]:
    is_own_host = urlsplit(url).netloc == urlsplit(client.issuer).netloc
    service = ExternalService(PROVIDER_NAME, url, trusted=client.trusted and is_own_host)
    headers = {"Authorization": authorization} if authorization else {}
    remedy = "an operator check MEMADMIN_OIDC_*" if client.trusted else "an admin check the client's id and secret"
    message = f"{PROVIDER_NAME} {refusal}." if refusal else f"{PROVIDER_NAME} refused. Start again, or have {remedy}."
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
