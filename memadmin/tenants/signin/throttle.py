"""Limits guesses and mail. Each try is counted in the database before it is made, so all processes share a limit."""

import ipaddress
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.db.models import F
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.utils import timezone

from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid
from memadmin.core.secrets import keyed_hash
from memadmin.tenants.signin.models import Attempts


class Throttled(Invalid):
    status = 429
    code = "throttled"

    def __init__(self, label: str, wait: timedelta) -> None:
        self.retry_after = max(1, math.ceil(wait.total_seconds()))
        minutes = math.ceil(self.retry_after / 60)
        delay = f"{minutes} minutes" if minutes > 1 else "a minute"
        super().__init__(f"Too many {label}. Try again in {delay}.")


@dataclass(frozen=True)
class AttemptLimit:
    label: str
    max_tries: int
    window: timedelta

    def take(self, key: str | int, *, audit: Callable[[str], None] | None = None) -> None:
        """Count a try, or refuse it. Call this outside any transaction that a wrong guess would roll back."""
        now = timezone.now()
        digest = keyed_hash(self.label, key)
        with locked():
            row, _ = Attempts.objects.select_for_update().get_or_create(digest=digest, defaults={"until": now})
            if row.until <= now:
                row.count = 0
                row.until = now + self.window
            row.count += 1
            row.save()
        # Only the first refusal is audited, so a flood cannot fill the log.
        if audit and row.count == self.max_tries + 1:
            audit(Throttled.code)
        if row.count > self.max_tries:
            raise Throttled(self.label, row.until - now)

    def give_back(self, key: str | int) -> None:
        """Uncount one try that succeeded. Clearing the whole count would let one account buy guesses at another."""
        Attempts.objects.filter(digest=keyed_hash(self.label, key), count__gt=0).update(count=F("count") - 1)


PASSWORDS = AttemptLimit("wrong passwords", 5, timedelta(minutes=5))  # By address.
CODES = AttemptLimit("wrong codes", 5, timedelta(minutes=15))  # By account.
CLIENTS = AttemptLimit("attempts from your network", 30, timedelta(minutes=1))
RESETS = AttemptLimit("requests for that address", 3, timedelta(hours=1))
INVITATIONS = AttemptLimit("invitations", 100, timedelta(hours=1))  # By inviter.
PORTAL_PAGES = AttemptLimit("requests", 120, timedelta(minutes=1))  # By person.


def get_client_address(request: HttpRequest) -> str:
    """Return the visitor's IP address. Behind proxies, that is the one which the outermost of them saw."""
    address = request.META.get("REMOTE_ADDR", "")
    forwarded = request.headers.get("X-Forwarded-For")
    if forwarded and settings.PROXY_COUNT > 0:
        hops = forwarded.split(",")
        if len(hops) < settings.PROXY_COUNT:
            raise ImproperlyConfigured("X-Forwarded-For has fewer addresses than MEMADMIN_PROXY_COUNT.")
        # Entries further left come from the visitor, who can forge them.
        address = hops[-settings.PROXY_COUNT].strip() or address
    host, port = split_domain_port(address)
    try:
        return str(ipaddress.ip_address(host.strip("[]") if port else address))
    except ValueError:
        raise PermissionDenied("The client's IP address is unknown.") from None


def prune_attempts() -> None:
    delete_unlocked(Attempts.objects.filter(until__lte=timezone.now()))
