"""Exports, signs and verifies whole chains."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import rfc8785
from django.utils import timezone

from memadmin.audit import verification
from memadmin.audit.log import Log
from memadmin.audit.offline import checkpoints
from memadmin.audit.offline.checkpoints import Checkpoint, Span
from memadmin.core import signatures
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.tenants import security_events
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event


def export(access: Access) -> Iterator[str]:
    """JSON Lines, chain after chain. The export's own event is in it."""
    log = Log(access)
    security_events.record(access, Action.AUDIT_EXPORTED)
    return lines(_heads(log))


def lines(spans: Iterable[Span]) -> Iterator[str]:
    for span in spans:
        for event in chains.events(span.chain, after=span.first - 1, until=span.length, mentions=False):
            yield rfc8785.dumps(event.body() | {"hash": event.hash}).decode() + "\n"


def checkpoint(access: Access) -> dict[str, Any]:
    """Its own event comes after what it covers, so that it also matches an export made just before."""
    paths = sorted({"/".join(path) for path in access.paths(Permission.AUDIT)})
    document = signed(None if "" in paths else ", ".join(paths), _heads(Log(access)))
    security_events.record(access, Action.AUDIT_SIGNED, Event.Outcome.DONE, sha256=signatures.digest(document))
    return document


def signed(tenant: str | None, spans: Iterable[Span]) -> dict[str, Any]:
    body = {"v": 1, "tenant": tenant, "at": to_iso(timezone.now()), "chains": [asdict(span) for span in spans]}
    return signatures.sign(checkpoints.KIND, body)


def verify(access: Access, against: Checkpoint | None = None) -> list[tuple[Tenant | None, chains.Verdict]]:
    homes = Log(access).chains
    spans = {span.chain: span for span in against.chains} if against else {}
    if against and not set(spans) & set(homes):
        raise Invalid("The checkpoint covers none of this tenant's chains.")
    if access.allows(Permission.AUDIT, ()):  # A chain may have been removed together with its tenant.
        homes = dict.fromkeys(spans) | homes
    verdicts = []
    for name, tenant in homes.items():
        verification.keep(verdict := chains.verify(name), from_the_start=True)
        verdicts.append((tenant, _held_to(spans[name], verdict) if name in spans else verdict))
    # A broken chain is evidence, and is left exactly as it was found.
    if not any(verdict.fault for _, verdict in verdicts):
        security_events.record(
            access, Action.AUDIT_VERIFIED, Event.Outcome.DONE, events=sum(v.whole for _, v in verdicts)
        )
    return verdicts


def _heads(log: Log) -> list[Span]:
    """Sorted here, because each database has an order of its own for text."""
    tips = sorted(Chain.objects.filter(name__in=log.chains), key=lambda tip: tip.name)
    return [Span(tip.name, tip.length, tip.head, log.path_of(tip.name)) for tip in tips]


def _held_to(span: Span, verdict: chains.Verdict) -> chains.Verdict:
    if verdict.fault or Event.objects.filter(chain=span.chain, seq=span.length, hash=span.head).exists():
        return verdict
    if verdict.whole < span.length:
        return chains.Verdict(span.chain, verdict.whole, "is missing")
    return chains.Verdict(span.chain, span.length - 1, "is not the one that was signed")
