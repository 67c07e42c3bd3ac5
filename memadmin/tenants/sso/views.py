"""Sends staff to a provider, and takes them back. Links lead here, since the CSP blocks such a redirect of a form."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_safe

from memadmin.core.access import Access, Permission, paths_overlap
from memadmin.core.errors import Forbidden, NotFound, Problem
from memadmin.core.web.forms import form_view
from memadmin.core.web.links import get_base_url, replace_params
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import public
from memadmin.tenants.models import IdentityProvider, get_parts
from memadmin.tenants.permissions import find_current_access, get_acting_staff
from memadmin.tenants.signin import sessions, throttle
from memadmin.tenants.sso import accounts, oidc, providers, vouching

TEST_LIFETIME = timedelta(hours=1)
_ATTEMPTS = "sso_attempts"
_MOST_ATTEMPTS = 5  # Each of a browser's tabs may have begun one.
_LAST_USED = "memadmin_sso"  # A cookie, by which a tenant with no host of its own gets its button.
_LAST_USED_FOR = timedelta(days=365)
_TEST_SALT = "sso-test"


@public
@require_GET
def installation_start(request: HttpRequest) -> HttpResponse:
    return _start(request, accounts.build_installation_client(), reverse("sso:sso_return"))


@public
@require_GET
def installation_return(request: HttpRequest) -> HttpResponse:
    attempt = _take_attempt(request)
    user = oidc.finish_sign_on(accounts.build_installation_client(), attempt, request.GET.get("code", ""))
    opened = accounts.find_by_address(user, hosts.get_host_tenant(request))
    throttle.CLIENTS.give_back(throttle.get_client_address(request))
    return sessions.offer_accounts(request, opened, attempt["next"])


@public
@require_GET
def tenant_start(request: HttpRequest, slug: str) -> HttpResponse:
    provider = _get_provider(request, slug)
    if hosts.get_host_tenant(request) != hosts.find_host_owner(provider.tenant):  # It has one callback, over there.
        return redirect(hosts.get_tenant_url(provider.tenant) + request.get_full_path())
    tester = _read_test_token(request.GET["test"], slug) if "test" in request.GET else ""
    if not (tester or provider.tested_at):
        raise NotFound("This single sign-on has not been tested yet, so it signs nobody in.")
    if not tester:
        vouching.require_not_overruled(provider)
    client = providers.build_test_client(provider) if tester else providers.build_client(provider)
    callback_path = reverse("sso:tenant_sso_return", args=[slug])
    return _start(request, client, callback_path, tester=tester, client_hash=providers.hash_client(provider))


@public
@require_GET
def tenant_return(request: HttpRequest, slug: str) -> HttpResponse:
    attempt = _take_attempt(request)
    provider = _get_provider(request, slug)
    if attempt["client_hash"] != providers.hash_client(provider):
        raise Forbidden("The provider's settings have changed just now. Start again.", code="sso_state")
    client = providers.build_test_client(provider) if attempt["tester"] else providers.build_client(provider)
    user = oidc.finish_sign_on(client, attempt, request.GET.get("code", ""))
    if attempt["tester"]:
        return _finish_test(request, find_current_access(attempt["tester"]), provider, user)
    opened = accounts.admit_user(provider, user)
    throttle.CLIENTS.give_back(throttle.get_client_address(request))
    response = sessions.offer_accounts(request, opened, attempt["next"], voucher=provider.tenant_id)
    is_secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(_LAST_USED, slug, _LAST_USED_FOR, secure=is_secure, httponly=True, samesite="Lax")
    return response


@public
@form_view
def choose_account(request: HttpRequest) -> HttpResponse:
    offered = sessions.list_offered_accounts(request)
    if not offered:
        return redirect("signin:account_login")
    for staff in offered:
        if str(staff.pk) == request.POST.get("account"):
            return sessions.choose_account(request, staff)
    return render(request, "sso/accounts.html", {"accounts": offered})


@public
@require_safe
def required(request: HttpRequest, slug: str) -> HttpResponse:
    provider = _get_provider(request, slug)
    context = {"provider": provider, "next": sessions.get_next_url(request), "brand": provider.tenant.brand}
    return render(request, "sso/required.html", context)


def list_offered_providers(request: HttpRequest) -> list[IdentityProvider]:
    """Return the providers for the sign-in page: the host's, and the one that this browser last used."""
    host = hosts.get_host_tenant(request)
    offered = vouching.list_providers(host) if host else []
    with suppress(NotFound):
        last_used = _get_provider(request, request.COOKIES.get(_LAST_USED, ""))
        if last_used in vouching.list_providers(last_used.tenant) and last_used not in offered:
            offered.insert(0, last_used)
    return offered


def build_test_url(access: Access, provider: IdentityProvider) -> str:
    """Return a link that tests a provider. It needs no session, since the test may end on the tenant's own host."""
    token = signing.dumps([access.actor.ref, provider.slug], salt=_TEST_SALT)
    return replace_params(reverse("sso:tenant_sso_start", args=[provider.slug]), test=token)


def _get_provider(request: HttpRequest, slug: str) -> IdentityProvider:
    provider = providers.get_by_slug(slug)
    if not paths_overlap(get_parts(hosts.get_host_tenant(request)), provider.tenant.parts):
        raise NotFound(providers.NOT_SET_UP)
    return provider


def _start(request: HttpRequest, client: oidc.OidcClient, callback_path: str, **kept: str) -> HttpResponse:
    throttle.CLIENTS.take(throttle.get_client_address(request))
    address, attempt = oidc.begin_sign_on(client, _build_callback(request, callback_path))
    attempt |= kept | {"next": sessions.get_next_url(request)}
    request.session[_ATTEMPTS] = [*request.session.get(_ATTEMPTS, []), attempt][-_MOST_ATTEMPTS:]
    return redirect(address)


def _take_attempt(request: HttpRequest) -> oidc.Attempt:
    attempts = request.session.get(_ATTEMPTS, [])
    callback = _build_callback(request, request.path)
    attempt = oidc.get_own_attempt(attempts, callback=callback, state=request.GET.get("state", ""))
    request.session[_ATTEMPTS] = [other for other in attempts if other != attempt]
    return attempt


def _build_callback(request: HttpRequest, path: str) -> str:
    """Return an address on the host that has this browser's session, which may be a brand's."""
    base = urlsplit(get_base_url())
    host = request.get_host()
    is_proxied = settings.BASE_URL and urlsplit(f"//{host}").hostname in ("localhost", "127.0.0.1", "::1")
    return f"{base.scheme}://{base.netloc if is_proxied else host}{path}"


def _read_test_token(token: str, slug: str) -> str:
    """Return who asked for a test."""
    with suppress(signing.BadSignature):
        tester, tested_slug = signing.loads(token, salt=_TEST_SALT, max_age=TEST_LIFETIME)
        if tested_slug == slug:
            return tester
    raise Forbidden("This test link has expired. Reload the settings, and test again.", code="sso_state")


def _finish_test(
    request: HttpRequest, access: Access, provider: IdentityProvider, user: oidc.SignedInUser
) -> HttpResponse:
    """Show what the provider sent, and what that would lead to. It signs nobody in, and gives no role."""
    access.require(Permission.MANAGE, provider.tenant.parts)
    context: dict[str, Any] = {"provider": provider, "tested": user, "brand": provider.tenant.brand}
    context["roles"] = roles = accounts.match_groups(provider, user)
    # Under a wrong claim, the next sign-in would take every role that a group gave.
    context["lacks_groups"] = bool(provider.next_groups_claim and provider.group_roles and not roles)
    if user.email and not (user.has_too_many_groups or context["lacks_groups"]):
        providers.mark_tested(access, provider)
        context["passed"] = True
        try:
            context["accounts"] = found = accounts.find_accounts(provider, user)
            context["makes_account"] = accounts.needs_account(found, roles)
        except Problem as problem:
            context["obstacle"] = str(problem)
    staff = get_acting_staff(access)
    settings_path = replace_params(reverse("sso:sso_settings"), at=provider.tenant.path)
    context["back"] = settings_path if request.user == staff else get_base_url() + settings_path
    return render(request, "sso/tested.html", context)
