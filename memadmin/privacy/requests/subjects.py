"""Decides whom a request is about. From then on it knows them by their digests, and never passes to a namesake."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from memadmin.backends.querysets import in_scopes
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.unicode import compose
from memadmin.people import directory, lookup
from memadmin.people.models import Person, Suppression
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import records
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action

ERASED = "This person has been erased, so there is nobody left to act on."
NOBODY = "nobody"  # The tick that says that nobody is known under the id.


@dataclass(frozen=True)
class ErasedPerson:
    """Someone who was erased, and of whom only suppressions are left."""

    digests: list[str]
    home: Tenant
    app_id: str
    at: datetime


@dataclass(frozen=True, repr=False)
class SubjectOptions:
    """What an officer may tick."""

    matches: list[Person] = field(default_factory=list)
    same_address: list[Person] = field(default_factory=list)
    similar: list[Person] = field(default_factory=list)
    erased: list[ErasedPerson] = field(default_factory=list)
    unknown: list[Person] = field(default_factory=list)  # If nobody has the id: drafts of it, where it may turn up.

    @property
    def people(self) -> list[Person]:
        return [*self.matches, *self.same_address, *self.similar]

    @property
    def nobody_is_left(self) -> bool:
        return not (self.people or self.unknown)


def get_options(access: Access, request: PrivacyRequest) -> SubjectOptions:
    """Return whom the request may be about. Once those who were chosen are gone, nobody takes their place."""
    accessible = _get_accessible(access, request)
    known = directory.find_by_digests(accessible, request.chosen or request.people)
    drafts = directory.draft_in_each_app(accessible, request.user_id) if request.user_id else []
    if request.chosen and not known:
        erased = _find_erased(accessible, request.chosen)
        unknown = [] if erased else [draft for draft in drafts if draft.digest in request.chosen]
        return SubjectOptions(erased=erased, unknown=unknown)
    if request.from_page or not request.user_id:
        same_address = lookup.find_sharing_address(accessible, known)
        return SubjectOptions(known, same_address, erased=_find_erased(accessible, request.people))
    found = lookup.find_candidates(accessible, request.user_id)
    erased = _exclude_unknown(_find_erased(accessible, [*request.people, *list_digests(drafts)]))
    matches = list(dict.fromkeys([*known, *found.matches]))
    if matches or erased:
        return SubjectOptions(matches, lookup.find_sharing_address(accessible, matches), erased=erased)
    return SubjectOptions(similar=found.similar, unknown=drafts)


def get_default_ticks(request: PrivacyRequest, offered: SubjectOptions) -> list[str]:
    """Return who was chosen before, or else the one match, if it has been the only one all along."""
    if request.chosen:
        return request.chosen
    if len(offered.matches) != 1 or offered.erased:
        return []
    return [offered.matches[0].digest] if set(request.people) <= set(list_digests(offered.matches)) else []


def get_chosen_people(access: Access, request: PrivacyRequest) -> list[Person]:
    """Return those of the chosen people who are still listed under the ids that they were chosen by."""
    listed = directory.select_main_people(_get_accessible(access, request))
    return list(listed.filter(digest__in=directory.include_spellings(request.chosen)))


def is_erased(access: Access, request: PrivacyRequest) -> bool:
    offered = get_options(access, request)
    return offered.nobody_is_left and bool(offered.erased)


def has_come_back(request: PrivacyRequest) -> bool:
    """Return whether its person was erased after it was raised, and is listed again for what was stored since."""
    listed = Person.objects.filter(digest__in=request.chosen or request.people).values("digest")
    return Suppression.objects.filter(digest__in=listed, erased_at__gt=request.raised_at, erasing=False).exists()


def shares_address_elsewhere(access: Access, request: PrivacyRequest, offered: SubjectOptions) -> bool:
    """Return whether someone in the org, but outside the request's tenant, has the address of one of its matches."""
    accessible = AccessibleTenants(access.within(request.tenant.org.parts), Permission.PRIVACY)
    return any(person not in offered.people for person in lookup.find_sharing_address(accessible, offered.matches))


def identify_subject(access: Access, pk: int, ticked: Collection[str]) -> None:
    """Record who is asking, before their identity is verified."""
    with records.lock_tenant_of(access, pk):
        request = records.lock_request(access, pk, PrivacyRequest.State.RECEIVED)
        people = apply_choice(request, get_options(access, request), ticked)
        records.save_request(access.actor, request, Action.PRIVACY_PLANNED, matches=len(people))


def apply_choice(request: PrivacyRequest, offered: SubjectOptions, ticked: Collection[str]) -> list[Person]:
    """Write the choice on a locked request, which the caller saves, and return those chosen who are still here."""
    people = [person for person in offered.people if person.digest in ticked]
    erased = [digest for entry in offered.erased if entry.digests[0] in ticked for digest in entry.digests]
    if not (people or erased):
        raise Invalid("Tick at least one match.", field="people")
    request.chosen = sorted([*(person.digest for person in people), *erased])
    request.people = sorted([*list_digests(people), *erased])
    if erased:  # Their erasure left it alone, since it might have been a namesake's.
        request.blank()
    elif request.user_id and not any(_is_id_or_address(request.user_id, person) for person in expand_aliases(people)):
        request.user_id = people[0].user_id  # What was typed may be someone else's id or address.
    return people


def follow_unlink(digests: Sequence[str]) -> None:
    """Keep each request with the id or address that it was raised under, now that these ids are several people.

    An open one that changes hands must be ticked again. Call it inside a transaction.
    """
    split = set(digests)
    family = list(Person.objects.filter(digest__in=digests).select_related("alias_of"))
    projects = Tenant.objects.filter(pk__in={person.project_id for person in family})
    in_org = Q(tenant__in=projects) | Q(tenant__parent__in=projects) | Q(tenant__in=projects.values("parent"))
    named = PrivacyRequest.objects.filter(erasure=None).exclude(user_id="")
    # A request to a project or an org is shared with other apps, so only these people's rows are locked.
    pks = [pk for pk, chosen in named.filter(in_org).values_list("pk", "chosen") if not split.isdisjoint(chosen)]
    for request in named.filter(pk__in=pks).select_for_update(no_key=True).order_by("pk"):
        askers = list({person.main for person in family if _is_id_or_address(request.user_id, person)})
        if split.isdisjoint(request.chosen) or not askers or any(asker.digest in request.chosen for asker in askers):
            continue
        request.chosen = sorted({*request.chosen} - split | {asker.digest for asker in askers})
        if request.is_open:
            request.people = sorted({*request.people} - split | {*list_digests(askers)})
        if request.state == PrivacyRequest.State.RUNNING:
            request.state = PrivacyRequest.State.VERIFIED
        records.save_request(SYSTEM.actor, request, Action.PRIVACY_PLANNED, matches=len(request.chosen))


def find_possible_digests(accessible: AccessibleTenants, text: str) -> list[str]:
    """Return whom a new request under this id or address may be about. That includes a namesake who was erased."""
    drafts = list_digests(directory.draft_in_each_app(accessible, text))
    matches = lookup.find_candidates(accessible, text).matches
    if not matches:
        return drafts
    erased = (digest for entry in _exclude_unknown(_find_erased(accessible, drafts)) for digest in entry.digests)
    return sorted([*list_digests(matches), *erased])


def list_digests(people: Sequence[Person]) -> list[str]:
    return sorted(person.digest for person in expand_aliases(people))


def expand_aliases(people: Sequence[Person]) -> list[Person]:
    """Return these people and their aliases. One who is not stored yet has only the spellings of their id."""
    stored = [person for person in people if person.pk]
    drafts = [draft for person in people if not person.pk for draft in directory.draft_spellings(person)]
    return [*directory.include_aliases(stored), *drafts]


def _is_id_or_address(text: str, person: Person) -> bool:
    return compose(text) == compose(person.user_id) or compose(text.lower()) == compose(person.email.lower())


def _find_erased(accessible: AccessibleTenants, digests: Collection[str]) -> list[ErasedPerson]:
    """Return one entry for each erased person and their aliases. Whoever has come back since is left out."""
    suppressions = Suppression.objects.filter(in_scopes(accessible.scopes), digest__in=digests)
    suppressions = suppressions.exclude(digest__in=Person.objects.filter(digest__in=digests).values("digest"))
    families: dict[tuple[int, str, datetime], list[str]] = {}  # Aliases were erased at the same moment.
    for suppression in suppressions.order_by("digest"):
        if suppression.erased_at:
            family = (suppression.project_id, suppression.app_id, suppression.erased_at)
            families.setdefault(family, []).append(suppression.digest)
    ordered = sorted(families.items())
    return [ErasedPerson(ids, accessible.home(pk, app_id), app_id, at) for (pk, app_id, at), ids in ordered]


def _exclude_unknown(erased: list[ErasedPerson]) -> list[ErasedPerson]:
    """Leave out the suppressions of erasures that matched nobody."""
    of_nobody = Erasure.objects.filter(unknown=True, created_at__in=[entry.at for entry in erased])
    times = set(of_nobody.values_list("created_at", flat=True))
    return [entry for entry in erased if entry.at not in times]


def _get_accessible(access: Access, request: PrivacyRequest) -> AccessibleTenants:
    return AccessibleTenants(access.within(request.tenant.parts), Permission.PRIVACY)
