"""Fits django-allauth to memadmin: nobody signs up, and every sign-in takes its second step and is audited."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from memadmin.tenants import events
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Staff
from memadmin.tenants.reach import access_for
from memadmin.trail.actions import Action

SIGNED_IN_AT = "signed_in_at"


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_login_stages(self) -> list[str]:
        return ["memadmin.tenants.signin.stage.CodeStage"]

    def pre_login(self, request: HttpRequest, user: Staff, **kwargs: Any) -> HttpResponse | None:
        if not hosts.admits(request, user):
            events.record_failure(user, "other_host")
            return self.respond_user_inactive(request, user)
        if not (user.is_active and user.memberships.exists()):
            events.record_failure(user, "closed_account")
            return self.respond_user_inactive(request, user)
        return super().pre_login(request, user, **kwargs)

    def login(self, request: HttpRequest, user: Staff) -> None:
        route = request.resolver_match.url_name if request.resolver_match else None
        events.record(access_for(user), Action.STAFF_SIGNED_IN, route=route)
        super().login(request, user)
        request.session[SIGNED_IN_AT] = timezone.now().timestamp()

    def logout(self, request: HttpRequest) -> None:
        if isinstance(request.user, Staff):
            events.record(access_for(request.user), Action.STAFF_SIGNED_OUT)
        super().logout(request)

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        """The page that follows already shows that they are signed in, or out."""
