"""Audit events about an actor, not about a memory: sign-ins and refusals."""

from django.core.cache import cache

from memadmin.core.access import ANONYMOUS, Access
from memadmin.core.db.locking import locked
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access, list_actor_chains
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

ANONYMOUS_INTERVAL_SECONDS = 60


def record_event(
    access: Access, action: Action, outcome: Event.Outcome = Event.Outcome.DONE, **details: chains.Detail
) -> None:
    with locked():
        for chain in list_actor_chains(access):
            chains.append_event(chain, access.actor, action, outcome=outcome, people=(), memories=(), **details)


def record_refusal(access: Access, *, code: str, route: str) -> None:
    # The log is kept for ever, so someone with no account or key must not be able to fill it.
    if access is ANONYMOUS and not cache.add(f"refused:{code}:{route}", True, ANONYMOUS_INTERVAL_SECONDS):
        return
    record_event(access, Action.REQUEST_REFUSED, Event.Outcome.REFUSED, code=code, route=route)


def record_account_event(access: Access, action: Action, staff: Staff | None) -> None:
    """Record an action on an account, at each tenant that the account acts in."""
    for chain in list_actor_chains(get_access(staff)) if staff else [chains.INSTALLATION]:
        chains.append_event(chain, access.actor, action, staff=staff.actor.ref if staff else None)


def record_failed_sign_in(staff: Staff, code: str) -> None:
    record_event(get_access(staff), Action.STAFF_SIGNED_IN, Event.Outcome.REFUSED, code=code)
