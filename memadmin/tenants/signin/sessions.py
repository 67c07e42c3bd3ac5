"""Signs staff in and out. Every way in ends in `begin_sign_in`, so each takes the second step and is audited."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.http import url_has_allowed_host_and_scheme

from memadmin.core.web.links import get_route_name, replace_params
from memadmin.tenants import security_events
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import IdentityProvider, Staff, get_parts
from memadmin.tenants.permissions import get_access
from memadmin.tenants.sso import vouching
from memadmin.tenants.sso.vouching import Voucher
from memadmin.trail.actions import Action

SECOND_STEP_SECONDS = 15 * 60
FRESH_SECONDS = 10 * 60
_PENDING = "pending_sign_in"
_OFFERED = "offered_accounts"
_SIGNED_IN_AT = "signed_in_at"


def begin_sign_in(request: HttpRequest, staff: Staff, next_url: str = "", *, voucher: Voucher = None) -> HttpResponse:
    """Sign in someone who has passed the first step, or ask for their code if they have two-step sign-in."""
    if not hosts.admits_staff(request, staff):
        security_events.record_failed_sign_in(staff, "other_host")
        return redirect("signin:account_inactive")
    if not (staff.is_active and staff.memberships.exists()):
        security_events.record_failed_sign_in(staff, "closed_account")
        return redirect("signin:account_inactive")
    provider = vouching.find_needed_provider(staff, voucher, get_parts(hosts.get_host_tenant(request)))
    if provider:
        security_events.record_failed_sign_in(staff, "sso_required")
        return send_to_provider(provider, next_url)
    if not staff.encrypted_totp:
        return _sign_in(request, staff, next_url, voucher)
    request.session[_PENDING] = _describe_first_step(staff, next_url, voucher)
    return redirect("signin:sign_in_code")


def offer_accounts(
    request: HttpRequest, accounts: Sequence[Staff], next_url: str, *, voucher: Voucher = None
) -> HttpResponse:
    """Begin the sign-in of someone for whom a provider has vouched, once they have chosen among their accounts."""
    if len(accounts) == 1:
        return begin_sign_in(request, accounts[0], next_url, voucher=voucher)
    request.session[_OFFERED] = [_describe_first_step(staff, next_url, voucher) for staff in accounts]
    return redirect("sso:choose_account")


def list_offered_accounts(request: HttpRequest) -> list[Staff]:
    return list(filter(None, map(_find_staff, request.session.get(_OFFERED, []))))


def choose_account(request: HttpRequest, staff: Staff) -> HttpResponse:
    """Go on with one of `list_offered_accounts`."""
    step = request.session.pop(_OFFERED)[0]
    return begin_sign_in(request, staff, step["next"], voucher=step["voucher"])


def send_to_provider(provider: IdentityProvider, next_url: str = "") -> HttpResponse:
    """Lead to the page that says to use a tenant's provider. The CSP lets no form be redirected to another site."""
    return HttpResponseRedirect(replace_params(reverse("sso:sso_required", args=[provider.slug]), next=next_url))


def get_pending_staff(request: HttpRequest) -> Staff | None:
    """Return whose code this session is waiting for, if anyone's."""
    pending = request.session.get(_PENDING)
    return _find_staff(pending) if pending else None


def finish_sign_in(request: HttpRequest, staff: Staff) -> HttpResponse:
    """Sign in the pending member of staff, whose code has been verified."""
    pending = request.session[_PENDING]
    return _sign_in(request, staff, pending["next"], pending.get("voucher"))


def sign_out(request: HttpRequest, staff: Staff) -> None:
    security_events.record_event(get_access(staff), Action.STAFF_SIGNED_OUT)
    auth.logout(request)


def is_fresh(request: HttpRequest) -> bool:
    """Return whether the sign-in was so recent that the password need not be asked for again."""
    return timezone.now().timestamp() - request.session.get(_SIGNED_IN_AT, 0) < FRESH_SECONDS


def get_next_url(request: HttpRequest) -> str:
    """Return the request's `next` parameter, or "" if it leads off this installation."""
    url = request.POST.get("next") or request.GET.get("next", "")
    is_safe = url_has_allowed_host_and_scheme(url, {request.get_host(), *settings.ALLOWED_HOSTS})
    return url if is_safe else ""


def redirect_to_next(request: HttpRequest, default_route: str) -> HttpResponse:
    # `redirect` would take a bare word in `next` for the name of a route.
    return HttpResponseRedirect(get_next_url(request) or reverse(default_route))


def _describe_first_step(staff: Staff, next_url: str, voucher: Voucher) -> dict[str, Any]:
    return {
        "staff": staff.pk,
        "auth_hash": staff.get_session_auth_hash(),
        "expires_at": timezone.now().timestamp() + SECOND_STEP_SECONDS,
        "next": next_url,
        "voucher": voucher,
    }


def _find_staff(first_step: dict[str, Any]) -> Staff | None:
    if first_step["expires_at"] < timezone.now().timestamp():
        return None
    staff = Staff.objects.filter(pk=first_step["staff"], is_active=True).first()
    # Whatever ends an account's sessions, such as a new password, changes the hash and so voids the first step too.
    return staff if staff and constant_time_compare(first_step["auth_hash"], staff.get_session_auth_hash()) else None


def _sign_in(request: HttpRequest, staff: Staff, next_url: str, voucher: Voucher) -> HttpResponse:
    security_events.record_event(get_access(staff), Action.STAFF_SIGNED_IN, route=get_route_name(request))
    request.session.pop(_PENDING, None)
    auth.login(request, staff)
    request.session[vouching.SESSION_KEY] = voucher
    request.session[_SIGNED_IN_AT] = timezone.now().timestamp()
    return HttpResponseRedirect(next_url) if next_url else redirect_to_next(request, "site:home")
