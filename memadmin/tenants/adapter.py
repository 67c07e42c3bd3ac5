"""Fits django-allauth to memadmin: nobody signs up, and every sign-in is audited."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.db import transaction
from django.http import HttpRequest

from memadmin.core.access import STRANGER
from memadmin.tenants import events
from memadmin.tenants.models import Staff
from memadmin.tenants.reach import access_for
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def login(self, request: HttpRequest, user: Staff) -> None:
        events.record(access_for(user), Action.STAFF_SIGNED_IN)
        super().login(request, user)

    def logout(self, request: HttpRequest) -> None:
        if isinstance(request.user, Staff):
            events.record(access_for(request.user), Action.STAFF_SIGNED_OUT)
        super().logout(request)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        if staff := Staff.objects.filter(email=str(credentials.get("email", "")).lower()).first():
            events.record(access_for(staff), Action.STAFF_SIGNED_IN, Event.Outcome.REFUSED, code="bad_password")
        else:
            events.record_refusal(STRANGER, code="unknown_account", route="account_login")

    def set_password(self, user: Staff, password: str) -> None:
        user.set_password(password)
        with transaction.atomic():
            user.save(update_fields=["password"])
            events.record(access_for(user), Action.STAFF_PASSWORD_SET)

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        # The page that follows already shows that they are signed in, or out.
        if "logged_" not in message_template:
            super().add_message(request, level, message_template, *args, **kw)
