"""Audit events about an actor, not about a memory: sign-ins and refusals."""

from django.core.cache import cache
from django.db import transaction

from memadmin.core.access import STRANGER, Access
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import access_for, list_actor_chains
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

STRANGER_INTERVAL_SECONDS = 60


def record(
    access: Access, action: Action, outcome: Event.Outcome = Event.Outcome.DONE, **details: chains.Detail
) -> None:
    with transaction.atomic():
        for chain in list_actor_chains(access):
            chains.append(chain, access.actor, action, outcome=outcome, people=(), memories=(), **details)


def record_refusal(access: Access, *, code: str, route: str) -> None:
    # The log is kept for ever, so someone with no account or key must not be able to fill it.
    if access is STRANGER and not cache.add(f"refused:{code}:{route}", True, STRANGER_INTERVAL_SECONDS):
        return
    record(access, Action.REQUEST_REFUSED, Event.Outcome.REFUSED, code=code, route=route)


def record_account_event(access: Access, action: Action, staff: Staff | None) -> None:
    """Record an action on an account, at each tenant that the account acts in."""
    for chain in list_actor_chains(access_for(staff)) if staff else [chains.INSTALLATION]:
        chains.append(chain, access.actor, action, staff=staff.actor.ref if staff else None)


def record_failed_sign_in(staff: Staff, code: str) -> None:
    record(access_for(staff), Action.STAFF_SIGNED_IN, Event.Outcome.REFUSED, code=code)
