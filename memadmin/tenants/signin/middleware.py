"""Holds back staff who must set up two-step sign-in and have not done so."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from memadmin.tenants.models import Staff
from memadmin.tenants.signin import totp

BEFORE_SETTING_UP = ("totp_on", "account_logout")


class RequireTotpMiddleware(MiddlewareMixin):
    """Asked on each request, so that a tenant's new rule also reaches sessions that are open."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *args: Any) -> HttpResponse | None:
        staff = request.user
        if getattr(view, "gate", "public") == "public" or not isinstance(staff, Staff):
            return None
        if staff.encrypted_totp or (request.resolver_match and request.resolver_match.url_name in BEFORE_SETTING_UP):
            return None
        return redirect("signin:totp_on") if totp.is_required(staff) else None
