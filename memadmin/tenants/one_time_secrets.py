"""Keeps a reload of a page that showed a secret from making another one. The secret itself is stored nowhere."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from memadmin.core.secrets import keyed_hash
from memadmin.core.web import links
from memadmin.tenants.middleware import StaffRequest
from memadmin.tenants.signin.models import Attempts

View = Callable[..., HttpResponse]

CLAIM_LIFETIME = timedelta(days=30)  # It outlasts a session, and the next sign-in voids the CSRF token.


@dataclass(frozen=True)
class SecretNotice:
    """What a reloaded page says in place of one kind of secret."""

    title: str
    remedy: str


KEY = SecretNotice(
    "The key is shown only once",
    "If you did not copy it, open the agent under Agents, and rotate the key on its Keys tab.",
)
TOKEN = SecretNotice("The token is shown only once", "If you did not copy it, revoke it and issue another.")
WEBHOOK_SECRET = SecretNotice(
    "The signing secret is shown only once", "If you did not copy it, open the webhook and rotate its secret."
)
INVITATION = SecretNotice(
    "The invitation link is shown only once",
    "If you did not copy it, make a new one from the list of invitations under Settings › Staff.",
)
RESET_LINK = SecretNotice("The link is shown only once", "If you did not copy it, make another on the member’s page.")
RECOVERY_CODES = SecretNotice(
    "Recovery codes are shown only once", "If you did not save them, make new ones under Account security."
)


def shown_once(secret: SecretNotice, *, onward: str, with_pk: bool = False) -> Callable[[View], View]:
    """Make a view refuse to repeat a submission that it answered with `render_secret`.

    `onward` is the route that the reloaded page leads to. `with_pk` gives it the view's own `pk`.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: StaffRequest, **path: Any) -> HttpResponse:
            if not request.POST.get("csrfmiddlewaretoken"):
                return view(request, **path)
            # Django masks the CSRF token anew for each page, so a reload repeats this digest and a fresh form does not.
            digest = keyed_hash("submission", request.user.pk, request.path, request.POST.urlencode())
            # It is claimed before the view runs, so that a second copy which arrives meanwhile is refused too.
            until = timezone.now() + CLAIM_LIFETIME
            claim, is_first = Attempts.objects.get_or_create(digest=digest, defaults={"count": 1, "until": until})
            if not is_first:
                address = links.build_url(request, onward, path["pk"]) if with_pk else links.build_url(request, onward)
                return render(request, "shown_already.html", {"secret": secret, "onward": address})
            try:
                return view(request, **path)
            finally:
                if not getattr(request, "shows_secret", False):
                    claim.delete()

        return guarded

    return decorate


def render_secret(request: StaffRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Render the one page that shows a new secret."""
    vars(request)["shows_secret"] = True
    return render(request, template, context)
