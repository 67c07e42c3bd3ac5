"""Makes one decision on many items. Each is decided as if its own button had been pressed."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from django.db.models import Exists, OuterRef, Q, QuerySet

from memadmin.backends.contract import Count, Outcome, Status
from memadmin.backends.querysets import count_up_to
from memadmin.core.access import THE_PERSON, Access
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.insights.review import decisions, queue
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.people import legal_holds
from memadmin.trail.actions import Action

Kind = ReviewItem.Kind

MOST_AT_ONCE = 200
LONGEST_SECONDS = 20  # It runs within a request, and each decision at Mem0 is a call.

_LOCKED = Lock.objects.values("handle")
_CORRECTED = Revision.objects.filter(handle=OuterRef("handle"), action=Action.MEMORY_CORRECTED)
# Of a pair, `handle` is the older, which would go.
_LOCKED_OR_CORRECTED = Q(handle__in=_LOCKED) | Q(Exists(_CORRECTED))


@dataclass(frozen=True)
class BulkDecision:
    label: str
    effect: str
    kinds: Sequence[str]
    decide: Callable[[Access, int], object]
    excluded: Q = field(default_factory=lambda: Q(pk=None))  # The items that are decided one by one.
    passes_holds: bool = False


DECISIONS = {
    "accept": BulkDecision(
        "Accept",
        "Each write is stored, and agents get it from then on. A retraction that withheld it ends.",
        ReviewItem.WRITE_KINDS,
        decisions.accept,
        Q(detector=Kind.INJECTION) | Q(retraction__actor=THE_PERSON.ref),
        passes_holds=True,
    ),
    "supersede": BulkDecision(
        "Supersede",
        "In each conflict, the newer memory supersedes the older, which stays as history.",
        [Kind.CONFLICT],
        decisions.supersede_whole,
        _LOCKED_OR_CORRECTED,
        passes_holds=True,
    ),
    "merge": BulkDecision(
        "Merge",
        "Each older duplicate is merged into the newer, and goes to the trash.",
        [Kind.DUPLICATE],
        partial(decisions.keep_one, newer=True),
        _LOCKED_OR_CORRECTED,
    ),
    "redact": BulkDecision(
        "Redact",
        "The sensitive data is taken out of each memory, and out of its history. This cannot be undone.",
        [Kind.SENSITIVE],
        decisions.redact,
        _LOCKED_OR_CORRECTED,
    ),
    "delete": BulkDecision(
        "Delete", "Each memory goes to the trash.", [Kind.INJECTION, Kind.JUNK], decisions.delete, _LOCKED_OR_CORRECTED
    ),
    "dismiss": BulkDecision(
        "Dismiss",
        "Stored memories stay as they are, and are not flagged again. Withheld writes are dropped for good.",
        Kind.values,
        decisions.dismiss,
        passes_holds=True,
    ),
}


@dataclass(frozen=True)
class DecisionPreview:
    pks: list[int]
    by_kind: list[tuple[str, int]]
    unsuited: Count  # Selected, but of a kind that this decision is not for.
    singly: Count  # Masked, under a legal hold, or excluded by the decision.
    has_more: bool


@dataclass
class BulkResult:
    decided: int = 0
    pending: int = 0  # Of those, the deletes that Mem0 has yet to confirm.
    refusals: Counter[str] = field(default_factory=Counter)  # By message.
    untried: int = 0


def preview_decision(stores: Stores, selected: QuerySet[ReviewItem], decision: BulkDecision) -> DecisionPreview:
    """Count what a decision would cover. It shows nobody, so it is not audited."""
    of_its_kind = selected.filter(kind__in=decision.kinds)
    routine = of_its_kind.filter(stores.masking_policy.build_readable_q()).exclude(decision.excluded)
    if not decision.passes_holds and legal_holds.select_active_holds().exists():
        people = of_its_kind.values_list("person", flat=True).distinct()
        routine = routine.exclude(person__in=set().union(*map(legal_holds.find_held_digests, chunks(people))))
    suited = list(routine.order_by("-pk").values_list("pk", "kind")[: MOST_AT_ONCE + 1])
    singly = count_up_to(of_its_kind.exclude(pk__in=routine.values("pk")))
    by_kind = Counter(Kind(kind).label for _, kind in suited[:MOST_AT_ONCE])
    unsuited = count_up_to(selected.exclude(kind__in=decision.kinds))
    pks = [pk for pk, _ in suited[:MOST_AT_ONCE]]
    return DecisionPreview(pks, by_kind.most_common(), unsuited, singly, has_more=len(suited) > MOST_AT_ONCE)


def decide_items(access: Access, pks: Sequence[int], decision: BulkDecision) -> BulkResult:
    """Decide each item that allows it. A backend's failure ends the run, since the next item would meet it too."""
    result = BulkResult(untried=len(pks))
    deadline = time.monotonic() + LONGEST_SECONDS
    items = queue.get_open_items(Stores(access)).filter(pk__in=pks)
    excluded = set(items.filter(decision.excluded).values_list("pk", flat=True))
    for pk in pks:
        if time.monotonic() > deadline:
            break
        result.untried -= 1
        try:
            if pk in excluded:
                raise Conflict("Some items must be decided one by one.")
            outcome = decision.decide(access, pk)
        except Problem as problem:
            result.refusals[str(problem)] += 1
            if isinstance(problem, Unavailable):
                break
        else:
            result.decided += 1
            result.pending += isinstance(outcome, Outcome) and outcome.status is Status.PENDING
    return result
