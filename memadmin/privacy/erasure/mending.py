"""Deletes or redacts the memories of others that mention an erased person, as the officer chose."""

from collections.abc import Iterator, Sequence

from memadmin.core.errors import NotFound, Problem
from memadmin.memories import erasing, redaction
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.people import directory, holds
from memadmin.people.models import Person
from memadmin.privacy.erasure import scanning
from memadmin.privacy.erasure.models import CLEAN, DELETED, HELD, NOT_CLEAN, REDACTED, Erasure


def count_held(stores: Stores, terms: Sequence[str], apart: Sequence[Person]) -> int:
    """Count the mentions about which the officer had no choice, since a legal hold keeps them."""
    if not (terms and holds.standing().exists()):
        return 0
    family = directory.with_aliases([person.main for person in apart if person.pk])
    found = scanning.mentioning(stores, Terms(terms), {person.digest for person in family})
    memories = list({memory.handle: memory for memory, _, _ in found}.values())
    return len(memories) - len(holds.free(memories))


def mend(erasure: Erasure, stores: Stores) -> Iterator[None]:
    """Each handle leaves its list once it is done, so what failed or is held is tried again in the next round."""
    terms, fault, held = erasure.secrets.terms, "", 0
    for field, what in (("to_delete", DELETED), ("to_redact", REDACTED)):
        for handle in list(getattr(erasure, field)):
            try:
                if field == "to_delete":
                    erasure.count(what, bool(erasing.destroy_one(stores.access, handle)))
                else:
                    erasure.count(what, redaction.redact(stores.access, handle, terms))
            except NotFound:
                pass
            except Problem as problem:
                if problem.code == "held":
                    held += 1
                else:
                    fault = str(problem)
                continue
            erasure.keep(**{field: [other for other in getattr(erasure, field) if other != handle]})
            yield
    found: dict[str, object] = {"status": HELD, "held": held} if held else {"status": CLEAN}
    if fault:
        found |= {"status": NOT_CLEAN, "fault": fault}
    erasure.keep(findings=erasure.findings | {"mentions": found})
