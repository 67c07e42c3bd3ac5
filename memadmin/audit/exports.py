"""Exports the audit log as JSON Lines or CSV, and signs and verifies whole chains."""

import json
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import rfc8785
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.audit import verification
from memadmin.audit.log import AuditLog, AuditQuery, filter_events, get_actor_names
from memadmin.audit.offline.documents import CHECKPOINT_KIND, ChainSpan, Checkpoint
from memadmin.core import signatures, spreadsheets
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.tenants import security_events
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event


def export_jsonl(access: Access) -> Iterator[str]:
    """Return the log as JSON Lines, chain after chain. It includes the export's own event."""
    log = AuditLog(access)
    security_events.record_event(access, Action.AUDIT_EXPORTED)
    return format_jsonl(_get_spans(log))


def format_jsonl(spans: Iterable[ChainSpan]) -> Iterator[str]:
    for span in spans:
        for event in chains.iter_events(span.chain, after=span.first - 1, until=span.length):
            yield rfc8785.dumps(event.body() | {"hash": event.hash}).decode() + "\n"


def issue_checkpoint(access: Access) -> dict[str, Any]:
    """Return a signed checkpoint. Its own event comes after it, so it also matches an export made just before."""
    paths = sorted({"/".join(path) for path in access.paths(Permission.AUDIT)})
    document = sign_checkpoint(None if "" in paths else ", ".join(paths), _get_spans(AuditLog(access)))
    security_events.record_event(access, Action.AUDIT_SIGNED, sha256=signatures.hash_document(document))
    return document


def sign_checkpoint(tenant: str | None, spans: Iterable[ChainSpan]) -> dict[str, Any]:
    body = {"v": 1, "tenant": tenant, "at": to_iso(timezone.now()), "chains": [asdict(span) for span in spans]}
    return signatures.sign(CHECKPOINT_KIND, body)


def verify_chains(access: Access, against: Checkpoint | None = None) -> list[tuple[Tenant | None, chains.ChainVerdict]]:
    tenants = AuditLog(access).chains
    spans = {span.chain: span for span in against.chains} if against else {}
    if against and not set(spans) & set(tenants):
        raise Invalid("The checkpoint covers none of this tenant's chains.")
    if access.allows(Permission.AUDIT, ()):  # A chain may have been removed together with its tenant.
        tenants = dict.fromkeys(spans) | tenants
    verdicts = []
    for name, tenant in tenants.items():
        verdict = chains.verify_chain(name)
        verification.save_verdict(verdict, from_the_start=True)
        verdicts.append((tenant, _compare_with_span(spans[name], verdict) if name in spans else verdict))
    # A broken chain is evidence, and is left exactly as it was found.
    if not any(verdict.fault for _, verdict in verdicts):
        count = sum(verdict.whole for _, verdict in verdicts)
        security_events.record_event(access, Action.AUDIT_VERIFIED, events=count)
    return verdicts


def _get_spans(log: AuditLog) -> list[ChainSpan]:
    """Return a span for each whole chain. They are sorted here, because databases order text differently."""
    tips = sorted(Chain.objects.filter(name__in=log.chains), key=lambda tip: tip.name)
    return [ChainSpan(tip.name, tip.length, tip.head, log.get_path(tip.name)) for tip in tips]


def _compare_with_span(span: ChainSpan, verdict: chains.ChainVerdict) -> chains.ChainVerdict:
    if verdict.fault or Event.objects.filter(chain=span.chain, seq=span.length, hash=span.head).exists():
        return verdict
    if verdict.whole < span.length:
        return chains.ChainVerdict(span.chain, verdict.whole, "is missing")
    return chains.ChainVerdict(span.chain, span.length - 1, "is not the one that was signed")


CSV_COLUMNS = (
    "at", "tenant", "actor", "actor_name", "action", "outcome", "people", "memories", "details", "chain", "seq", "hash",
)  # fmt: skip


def export_csv(access: Access, query: AuditQuery) -> Iterator[str]:
    """Return the matching events, newest first. People stay hashes, so the file is as safe to pass on as the log."""
    log = AuditLog(access)
    events = filter_events(log, query)
    security_events.record_event(access, Action.AUDIT_EXPORTED, format="csv")
    return spreadsheets.write_csv(CSV_COLUMNS, _read_csv_rows(log, events))


def _read_csv_rows(log: AuditLog, events: QuerySet[Event]) -> Iterator[list[object]]:
    # Sorted once, at eight bytes an event. A query for each chunk would sort all that match again.
    pks = array("q", events.order_by("-pk").values_list("pk", flat=True).iterator())
    for chunk_pks in chunks(pks):
        chunk = list(Event.objects.filter(pk__in=chunk_pks).order_by("-pk"))
        names = get_actor_names(event.actor for event in chunk)
        for event in chunk:
            yield [
                *(to_iso(event.at), log.get_path(event.chain_id), event.actor, names[event.actor]),
                *(event.action, event.outcome, " ".join(event.people), " ".join(event.memories)),
                *(json.dumps(event.details) if event.details else "", event.chain_id, event.seq, event.hash),
            ]
