"""Removes the mentions of an erased person from other people's data, and previews that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memadmin.core.access import Access
from memadmin.core.errors import Conflict, NotFound, Problem
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.memories.traces import staff_reads, storage
from memadmin.memories.write import hard_delete, loose_text, redaction, trash
from memadmin.people import directory, legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import targets
from memadmin.privacy.erasure.models import CLEAN, DELETED, ELSEWHERE, HELD, NOT_CLEAN, REDACTED, Erasure
from memadmin.tenants.models import Tenant

TRACES_SHOWN = 20


@dataclass(frozen=True)
class LooseTextPreview:
    """The traces, withheld writes and messages that left no fact, in which an erasure would redact the terms."""

    found: loose_text.LooseTextMatches
    shown: list[tuple[staff_reads.TraceEntry, bool]]  # The newest traces, each with whether a legal hold keeps it.


def preview_loose_text(
    access: Access, tenant: Tenant, terms: Sequence[str], *, except_for: Sequence[Person]
) -> LooseTextPreview:
    """Find the terms in loose text, except in what is erased anyway with the people in `except_for`."""
    stores = _flush_and_open(access, tenant)
    found = loose_text.scan_tenant(stores.scopes, Terms(terms), except_for=_make_subject(except_for)).found()
    entries = staff_reads.list_entries(stores, sorted(found.traces)[-TRACES_SHOWN:])
    return LooseTextPreview(found, [(entry, found.traces[entry.trace.pk]) for entry in entries])


def scrub_loose_text(
    access: Access, tenant: Tenant, terms: Sequence[str], *, except_for: Sequence[Person]
) -> loose_text.LooseTextMatches:
    """Redact the terms in what `preview_loose_text` finds, unless a legal hold keeps it. It is safe to repeat."""
    stores = _flush_and_open(access, tenant)
    return loose_text.redact_tenant(stores, tenant, Terms(terms), except_for=_make_subject(except_for))


def remove_mentions(erasure: Erasure, stores: Stores) -> Iterator[None]:
    """Delete or redact the chosen memories. One that fails or is held stays in its list, for the next round."""
    terms = erasure.secrets.terms
    fault = ""
    held = 0
    for field in ("to_delete", "to_redact"):
        for handle in list(getattr(erasure, field)):
            try:
                _require_reachable(stores, handle)
                if field == "to_delete":
                    erasure.count(DELETED, bool(hard_delete.destroy_memory(stores.access, handle)))
                else:
                    erasure.count(REDACTED, redaction.redact_memory(stores.access, handle, terms, copies=False))
            except NotFound:
                pass
            except Problem as problem:
                if problem.code == "held":
                    held += 1
                else:
                    fault = str(problem)
                continue
            erasure.save_fields(**{field: [other for other in getattr(erasure, field) if other != handle]})
            yield
    _scrub_if_due(erasure, stores, terms)
    finding: dict[str, object] = {"status": HELD, "held": held} if held else {"status": CLEAN}
    if fault:
        finding |= {"status": NOT_CLEAN, "fault": fault}
    erasure.save_finding("mentions", finding)


def needs_terms(erasure: Erasure) -> bool:
    return bool(erasure.to_redact) or erasure.findings.get(ELSEWHERE, {}).get("status") == HELD


def _require_reachable(stores: Stores, handle: str) -> None:
    """Refuse a memory that its own person's erasure hides. It would pass for gone, though a hold may yet keep it."""
    hidden = Stores(stores.access).hidden
    if hidden:
        memory, _ = trash.get_live_or_trashed(stores, handle)
        if hidden.includes(memory):
            legal_holds.refuse_if_held([memory])
            raise Conflict("A mention is in the memory of someone whose own erasure has yet to remove it.")


def _scrub_if_due(erasure: Erasure, stores: Stores, terms: Sequence[str]) -> None:
    """Scrub loose text. That reads all the tenant's traces, so held text is retried only after a hold is released."""
    releases = Hold.objects.exclude(released_at=None).count()
    previous = erasure.findings.get(ELSEWHERE, {})
    is_due = not erasure.rounds or (previous.get("status") == HELD and previous["releases"] != releases)
    if not (terms and is_due):
        return
    people = list(Person.objects.filter(digest__in=erasure.people))
    found = scrub_loose_text(stores.access, erasure.tenant, terms, except_for=people)
    erasure.count(ELSEWHERE, found.count - found.held)
    erasure.save_finding(ELSEWHERE, {"status": HELD if found.held else CLEAN, "held": found.held, "releases": releases})


def _flush_and_open(access: Access, tenant: Tenant) -> Stores:
    stores = targets.open_stores(access, tenant)
    storage.flush()  # Traces that wait in other processes are cleaned as they are stored, but cannot be counted.
    return stores


def _make_subject(people: Sequence[Person]) -> DataSubject:
    return DataSubject([*people, *directory.include_aliases([person for person in people if person.pk])])
