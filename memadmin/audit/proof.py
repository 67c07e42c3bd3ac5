"""Exports and verifies whole chains."""

from collections.abc import Iterator

import rfc8785

from memadmin.audit.log import Log
from memadmin.core.access import Access
from memadmin.tenants import events
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event


def export(access: Access) -> Iterator[str]:
    """JSON Lines, chain after chain. The export's own event is in it."""
    names = Log(access).chains
    events.record(access, Action.AUDIT_EXPORTED)
    for chain in list(Chain.objects.filter(name__in=names).order_by("name")):
        for event in chains.events(chain.name, until=chain.length):
            yield rfc8785.dumps(event.body() | {"hash": event.hash}).decode() + "\n"


def verify(access: Access) -> list[tuple[Tenant | None, chains.Verdict]]:
    verdicts = []
    for name, tenant in Log(access).chains.items():
        verdict = chains.verify(name)
        if tenant and not verdict.whole and not verdict.fault:  # A tenant's chain starts when it is created.
            verdict = chains.Verdict(name, 0, "is missing")
        verdicts.append((tenant, verdict))
    # A broken chain is evidence, and is left exactly as it was found.
    if not any(verdict.fault for _, verdict in verdicts):
        events.record(access, Action.AUDIT_VERIFIED, Event.Outcome.DONE, events=sum(v.whole for _, v in verdicts))
    return verdicts
