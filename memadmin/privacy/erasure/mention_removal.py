"""Deletes or redacts the memories of others that mention an erased person, as the officer chose."""

from collections.abc import Iterator, Sequence

from memadmin.core.errors import NotFound, Problem
from memadmin.memories.stores import Stores
from memadmin.memories.write import hard_delete, redaction
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import mentions
from memadmin.privacy.erasure.models import CLEAN, DELETED, ELSEWHERE, HELD, NOT_CLEAN, REDACTED, Erasure


def mend(erasure: Erasure, stores: Stores) -> Iterator[None]:
    """Each handle leaves its list once it is done, so what failed or is held is tried again in the next round."""
    terms, fault, held = erasure.secrets.terms, "", 0
    for field, what in (("to_delete", DELETED), ("to_redact", REDACTED)):
        for handle in list(getattr(erasure, field)):
            try:
                if field == "to_delete":
                    erasure.count(what, bool(hard_delete.destroy_one(stores.access, handle)))
                else:
                    erasure.count(what, redaction.redact(stores.access, handle, terms, copies=False))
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
    _clean_elsewhere(erasure, stores, terms)
    found: dict[str, object] = {"status": HELD, "held": held} if held else {"status": CLEAN}
    if fault:
        found |= {"status": NOT_CLEAN, "fault": fault}
    erasure.keep(findings=erasure.findings | {"mentions": found})


def needs_terms(erasure: Erasure) -> bool:
    return bool(erasure.to_redact) or erasure.findings.get(ELSEWHERE, {}).get("status") == HELD


def _clean_elsewhere(erasure: Erasure, stores: Stores, terms: Sequence[str]) -> None:
    """This reads all of the tenant's traces, so what a hold kept is tried again only after some hold's release."""
    releases, former = Hold.objects.exclude(released_at=None).count(), erasure.findings.get(ELSEWHERE, {})
    is_due = not erasure.rounds or (former.get("status") == HELD and former["releases"] != releases)
    if not (terms and is_due):
        return
    people = list(Person.objects.filter(digest__in=erasure.people))
    cleaned = mentions.clean(stores.access, erasure.tenant, terms, apart=people)
    found = {"status": HELD if cleaned.held else CLEAN, "held": cleaned.held, "releases": releases}
    erasure.count(ELSEWHERE, cleaned.count)
    erasure.keep(findings=erasure.findings | {ELSEWHERE: found})
