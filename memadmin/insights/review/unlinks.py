"""Keeps the queue from pairing two people whose ids were once linked."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from django.db.models.functions import Coalesce

from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Revision
from memadmin.people import directory
from memadmin.people.models import Person

_PAIRS = (ReviewItem.Kind.DUPLICATE, ReviewItem.Kind.CONFLICT)


def find_cross_person_pairs(items: Iterable[ReviewItem], memories: Iterable[Memory]) -> list[ReviewItem]:
    """Return those of the items that pair one person's memory with another's."""
    owners = {memory.handle: directory.get_subject_digest(memory) or "" for memory in memories}
    pairs = [item for item in items if item.kind in _PAIRS and item.handle in owners and item.other in owners]
    mixed = [item for item in pairs if owners[item.handle] != owners[item.other]]
    mains = _get_main_pks({owners[handle] for item in mixed for handle in item.handles})
    return [item for item in mixed if mains[owners[item.handle]] != mains[owners[item.other]]]


def separate_people(digests: Sequence[str]) -> None:
    """Cut every tie between ids that were one person until now. Call it in the transaction that unlinks them."""
    mains = _get_main_pks(digests)
    items = ReviewItem.objects.filter(person__in=digests)
    pairs = list(items.filter(kind__in=_PAIRS))
    owners = _get_owners(item.other for item in pairs)
    # A memory that only ever reached Mem0 directly has no known owner here. The next scan raises a true pair again.
    for pks in chunks(item.pk for item in pairs if mains[item.person] != mains.get(owners[item.other])):
        ReviewItem.objects.filter(pk__in=pks).delete()
    # A withheld write stays for its own person to be decided, and no longer shows or ends the other's retraction.
    for item in items.exclude(retraction=None).select_related("retraction"):
        if item.retraction and mains[item.person] != mains.get(item.retraction.person):
            ReviewItem.objects.filter(pk=item.pk).update(retraction=None, handle="")
    for row in Retraction.objects.filter(person__in=digests):
        if row.copies:
            owners = _get_owners(row.copies)
            main = mains[row.person]
            own = {handle: fate for handle, fate in row.copies.items() if mains.get(owners[handle]) == main}
            Retraction.objects.filter(pk=row.pk).update(copies=own)


def _get_main_pks(digests: Collection[str]) -> dict[str, int | str]:
    """Map each id's digest to the key of its person's main id. An unknown id maps to itself."""
    mains: dict[str, int | str] = {digest: digest for digest in digests}
    for chunk in chunks(digests):
        mains.update(Person.objects.filter(digest__in=chunk).values_list("digest", Coalesce("alias_of", "pk")))
    return mains


def _get_owners(handles: Iterable[str]) -> defaultdict[str, str]:
    owners: defaultdict[str, str] = defaultdict(str)
    for chunk in chunks(handles):
        owners.update(Revision.objects.filter(handle__in=chunk).order_by("pk").values_list("handle", "person"))
    return owners
