"""Mentions of a person outside other people's memories: in traces, held writes and messages that left no fact."""

from collections.abc import Sequence
from dataclasses import dataclass

from memadmin.core.access import Access, Permission
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.memories.traces import staff_reads, storage
from memadmin.memories.write import loose_text
from memadmin.people import directory
from memadmin.people.data_registry import Subject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant

TRACES_SHOWN = 20


@dataclass(frozen=True)
class Preview:
    """What an erasure with these terms would clean."""

    found: loose_text.Found
    shown: list[tuple[staff_reads.Entry, bool]]  # The newest traces, each with whether a legal hold keeps it.


@dataclass(frozen=True)
class Cleaned:
    count: int  # How many traces, held writes and messages lost the terms.
    held: int  # How many still have them, because of a legal hold.


def preview(access: Access, tenant: Tenant, terms: Sequence[str], *, apart: Sequence[Person]) -> Preview:
    """Find the terms in all but what goes anyway when the people in `apart` are erased."""
    stores = _open(access, tenant)
    found = loose_text.sweep_tenant(stores.scopes, Terms(terms), apart=_with_aliases(apart)).found()
    entries = staff_reads.listed(stores, sorted(found.traces)[-TRACES_SHOWN:])
    return Preview(found, [(entry, found.traces[entry.trace.pk]) for entry in entries])


def clean(access: Access, tenant: Tenant, terms: Sequence[str], *, apart: Sequence[Person]) -> Cleaned:
    """Take the terms out of what `preview` finds, unless a legal hold keeps it. Repeating it is safe."""
    stores = _open(access, tenant)
    found = loose_text.scrub_tenant(stores, tenant, Terms(terms), apart=_with_aliases(apart))
    return Cleaned(found.count - found.held, found.held)


def _open(access: Access, tenant: Tenant) -> Stores:
    access.require(Permission.PRIVACY, tenant.parts)
    storage.flush()  # Traces that wait in other processes are cleaned as they are stored, but cannot be counted.
    return Stores(access.within(tenant.parts), Permission.PRIVACY)


def _with_aliases(people: Sequence[Person]) -> Subject:
    return Subject([*people, *directory.with_aliases([person for person in people if person.pk])])
