"""Finds whom a typed id or email address may mean. It only finds candidates: staff choose among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import reduce
from operator import or_

from django.db.models import Q
from django.db.models.functions import Length
from django.db.models.lookups import Exact, Range

from memadmin.core import validation
from memadmin.core.errors import Invalid
from memadmin.people import directory
from memadmin.people.models import Person, fold_text
from memadmin.tenants.permissions import AccessibleTenants

NOBODY = "Nobody is known here under that id or email address."
SEVERAL = "Several people match, so choose who is meant."

MOST_SUGGESTED = 5
MOST_SHARING = 20  # An address that more people have is a placeholder, and says nothing about who they are.
_MOST_COMPARED = 200
_SHORTEST_MISSPELT = 3
_LONGEST_MISSPELT = 80


@dataclass(frozen=True, repr=False)
class PersonCandidates:
    """The people whom some text may mean. Each is listed once, under their main id."""

    text: str
    by_id: list[Person] = field(default_factory=list)  # It is exactly their id, or one of their aliases.
    by_address: list[Person] = field(default_factory=list)
    same_address: list[Person] = field(default_factory=list)  # They have the address of someone above.
    similar: list[Person] = field(default_factory=list)  # It is their name, or close to their id or address.

    @property
    def matches(self) -> list[Person]:
        return [*self.by_id, *self.by_address]

    @property
    def everyone(self) -> list[Person]:
        return [*self.matches, *self.same_address, *self.similar]

    @property
    def best(self) -> list[Person]:
        """The matches, where in each app an id comes before an address. Otherwise some ids could never be named."""
        places = {(person.project_id, person.app_id) for person in self.by_id}
        return [*self.by_id, *(other for other in self.by_address if (other.project_id, other.app_id) not in places)]

    @property
    def one_in_each_app(self) -> bool:
        return len({(person.project_id, person.app_id) for person in self.best}) == len(self.best)


class ChoiceNeeded(Invalid):
    """Nobody matched, or several did. A page or a command offers the candidates."""

    def __init__(self, candidates: PersonCandidates) -> None:
        message, code = (SEVERAL, "several_people") if candidates.matches else (NOBODY, "unknown_person")
        super().__init__(message, code=code)
        self.candidates = candidates


def find_candidates(tenants: AccessibleTenants, text: str) -> PersonCandidates:
    """Find people by id or address, and suggest near spellings if there are none."""
    text = validation.clean_id(text, "user_id")
    by_id = directory.find_by_id(tenants, text)
    with_address = directory.filter_people(tenants, Q(folded_email=fold_text(text)))
    by_address = [other for other in with_address if other not in by_id]
    if not (by_id or by_address):
        return PersonCandidates(text, similar=find_similar_people(tenants, text))
    return PersonCandidates(text, by_id, by_address, find_sharing_address(tenants, [*by_id, *by_address]))


def choose_people(
    found: PersonCandidates, *, ticked: Collection[str] = (), all_apps: bool = False, allow_unknown: bool = False
) -> list[Person]:
    """Return the people who are meant, which is nobody only with `allow_unknown`. `ticked` are digests."""
    chosen = [person for person in found.everyone if person.digest in ticked]
    if chosen:
        return chosen
    is_plain = len(found.best) == 1 or (all_apps and found.one_in_each_app)
    if ticked or not (is_plain if found.matches else allow_unknown):
        raise ChoiceNeeded(found)
    return found.best


def find_sharing_address(tenants: AccessibleTenants, people: Sequence[Person]) -> list[Person]:
    """Return the others who have the email address of one of these people, and so may be the same person."""
    addresses = {person.folded_email for person in directory.include_aliases(people)} - {""}
    others = directory.filter_people(tenants, Q(folded_email__in=addresses))
    found = list(others.exclude(pk__in=[person.pk for person in people])[: MOST_SHARING + 1])
    return found if len(found) <= MOST_SHARING else []


def find_similar_people(tenants: AccessibleTenants, text: str) -> list[Person]:
    """Return the few people whose id, address or name is closest to `text`, the closest first."""
    folded = fold_text(text)
    mailbox, at, _ = folded.partition("@")
    near = _match_one_typo("folded_id", folded) | _match_one_typo("folded_email", folded)
    if mailbox:  # The same mailbox at another domain, or as an id.
        near |= Q(folded_email__startswith=f"{mailbox}@") | Q(folded_id=mailbox)
    found = [*directory.find_exact_matches(tenants, text)[:MOST_SUGGESTED]]
    others = [*directory.filter_people(tenants, near)[:_MOST_COMPARED]]
    if not at and len(folded) >= _SHORTEST_MISSPELT:
        others += directory.find_by_prefix(tenants, text)[:MOST_SUGGESTED]
    found += sorted(others, key=lambda person: -_measure_similarity(folded, person))
    return list(dict.fromkeys(found))[:MOST_SUGGESTED]


def _match_one_typo(column: str, text: str) -> Q:
    """Match what differs from `text` in one spot: a letter that is wrong, missing or extra, or two that are swapped."""
    size = len(text)
    if not _SHORTEST_MISSPELT <= size <= _LONGEST_MISSPELT:
        return Q((column, text))

    def match_around(start: int, end: int) -> Q:
        return Q((f"{column}__startswith", text[:start]), (f"{column}__endswith", text[end:]))

    changed = reduce(or_, (match_around(spot, spot + 1) for spot in range(size)))
    longer = reduce(or_, (match_around(spot, spot) for spot in range(size + 1)))
    swapped = [text[:spot] + text[spot + 1] + text[spot] + text[spot + 2 :] for spot in range(size - 1)]
    # A typo leaves one half whole, which rules most rows out in two comparisons.
    half_is_whole = Q((f"{column}__startswith", text[: size // 2])) | Q((f"{column}__endswith", text[size // 2 :]))
    mistyped = Q(Range(Length(column), (size - 1, size)), changed) | Q(Exact(Length(column), size + 1), longer)
    return Q((f"{column}__in", swapped)) | (half_is_whole & mistyped)


def _measure_similarity(folded: str, person: Person) -> float:
    spellings = (person.folded_id, person.folded_email, person.folded_label)
    return max(SequenceMatcher(None, folded, spelling).ratio() for spelling in spellings)
