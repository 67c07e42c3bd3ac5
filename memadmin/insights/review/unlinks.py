"""Keeps the queue from pairing two people whose ids were once linked."""

from collections.abc import Iterable, Sequence

from django.db.models import Q
from django.db.models.functions import Coalesce

from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review.models import Item
from memadmin.memories.models import Revision
from memadmin.people import directory
from memadmin.people.models import Person

_PAIRS = (Item.Kind.DUPLICATE, Item.Kind.CONFLICT)


def find_cross_person_pairs(items: Iterable[Item], memories: Iterable[Memory]) -> list[Item]:
    """Return those of the items that pair one person's memory with another's."""
    owners = {memory.handle: directory.digest_of(memory) or "" for memory in memories}
    pairs = [item for item in items if item.kind in _PAIRS and item.handle in owners and item.other in owners]
    mixed = [item for item in pairs if owners[item.handle] != owners[item.other]]
    mains = _MainIds({owners[handle] for item in mixed for handle in item.handles})
    return [item for item in mixed if not mains.are_one(owners[item.handle], owners[item.other])]


def separate_people(digests: Sequence[str]) -> None:
    """Cut every tie between ids that were one person until now. Call it in the transaction that unlinks them."""
    mains, items = _MainIds(digests), Item.objects.filter(person__in=digests)
    pairs = list(items.filter(kind__in=_PAIRS))
    owners = _get_owners(item.other for item in pairs)
    # A memory that only ever reached Mem0 directly has no known owner here. The next scan raises a true pair again.
    crossing = [item.pk for item in pairs if not mains.are_one(item.person, owners.get(item.other, ""))]
    for pks in chunks(crossing):
        Item.objects.filter(pk__in=pks).delete()
    # A held write stays for its own person to be decided, and no longer shows or ends the other's retraction.
    for item in items.filter(~Q(retraction=None)).select_related("retraction"):
        if item.retraction and not mains.are_one(item.person, item.retraction.person):
            Item.objects.filter(pk=item.pk).update(retraction=None, handle="")
    for retraction in Retraction.objects.filter(person__in=digests):
        if copies := retraction.copies:
            owners = _get_owners(copies)
            own = {h: fate for h, fate in copies.items() if mains.are_one(retraction.person, owners.get(h, ""))}
            Retraction.objects.filter(pk=retraction.pk).update(copies=own)


class _MainIds:
    """Says which of some ids are one person's."""

    def __init__(self, digests: Iterable[str]) -> None:
        people = (Person.objects.filter(digest__in=part) for part in chunks(digests))
        self._pks = {d: pk for rows in people for d, pk in rows.values_list("digest", Coalesce("alias_of", "pk"))}

    def are_one(self, digest: str, other: str) -> bool:
        return self._pks.get(digest, digest) == self._pks.get(other, other)


def _get_owners(handles: Iterable[str]) -> dict[str, str]:
    revisions = (Revision.objects.filter(handle__in=part).order_by("pk") for part in chunks(handles))
    return {handle: person for rows in revisions for handle, person in rows.values_list("handle", "person")}
