"""What an erasure does to a person's requests: it leaves their dates, codes and keyed hashes."""

from collections.abc import Iterator

from django.db.models import Q, QuerySet

from memadmin.people import legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person, Suppression, fold_text
from memadmin.privacy.requests.models import PrivacyRequest

LABEL = "Ids and notes in privacy requests"

_BLANK = dict.fromkeys(PrivacyRequest.PERSONAL, "")


def collect_digests(subject: DataSubject) -> set[str]:
    return {*subject.digests, *subject.rows(Person, "digest").values_list("digest", flat=True)}


def find_own_requests(subject: DataSubject) -> QuerySet[PrivacyRequest]:
    """Return these people's own requests that still contain an id or a note."""
    return PrivacyRequest.objects.filter(pk__in=[request.pk for request, is_own in _find_related(subject) if is_own])


def find_undecided(subject: DataSubject) -> list[PrivacyRequest]:
    """Return the requests that may be theirs or a namesake's. An erasure leaves those until staff say whose."""
    return [request for request, is_own in _find_related(subject) if not is_own]


def blank_requests(requests: QuerySet[PrivacyRequest]) -> None:
    requests.update(**_BLANK)


def has_open_request(person: Person) -> bool:
    """Return whether a request still needs this person. If unlisted, they would seem erased or unknown."""
    waiting = PrivacyRequest.objects.filter(state__in=PrivacyRequest.OPEN).exclude(**_BLANK)
    return any(person.digest in people for people in waiting.values_list("people", flat=True))


def is_of_one_person(request: PrivacyRequest) -> bool:
    """Return whether staff have chosen whom it is about, or only one person has ever matched it."""
    if request.chosen:
        return True
    rows = Person.objects.filter(digest__in=request.people).values_list("alias_of", "pk")
    return len(rows) == len(request.people) and len({main or pk for main, pk in rows}) == 1


def may_be_of_someone_erased(request: PrivacyRequest) -> bool:
    erased = Suppression.objects.filter(digest__in=request.chosen or request.people, erased_at__isnull=False)
    return erased.exclude(digest__in=Person.objects.filter(digest__in=request.people).values("digest")).exists()


def _find_related(subject: DataSubject) -> Iterator[tuple[PrivacyRequest, bool]]:
    """Yield each request that may be theirs, and whether it is to be treated as theirs."""
    named = PrivacyRequest.objects.exclude(**_BLANK).select_related("tenant__parent__parent").defer("note", "plan")
    digests = collect_digests(subject)
    listed = Person.objects.filter(digest__in=subject.digests)  # An erasure's own copies of them have only their ids.
    names = {name for person in listed for name in (person.folded_id, person.folded_email, person.folded_label)}
    for request in named.order_by("pk").iterator():
        tenant = request.tenant
        if tenant.parent and any(scope.contains(tenant.project.pk, tenant.app_id) for scope in subject.scopes):
            yield request, True
        elif request.chosen:
            if not digests.isdisjoint(request.chosen) or _was_raised_under(request, subject):
                yield request, True
        elif not digests.isdisjoint(request.people) or fold_text(request.user_id) in names - {""}:
            possible = _find_possible_people(request)
            if not digests.isdisjoint([*request.people, *possible]):
                yield request, possible <= digests or _should_erase_ambiguous(request, possible, digests)


def _should_erase_ambiguous(request: PrivacyRequest, possible: set[str], digests: set[str]) -> bool:
    """Decide on a request that may be a namesake's. Once it has ended, nobody can say any more whose it was."""
    if legal_holds.find_held_digests(possible - digests):
        return False
    return not request.is_open or _note_has_own_address(request, possible, digests)


def _was_raised_under(request: PrivacyRequest, subject: DataSubject) -> bool:
    """Return whether it was raised under one of these people's ids, even an alias that has since been unlinked."""
    return any(person.user_id == request.user_id and person.digest in request.people for person in subject.people)


def _note_has_own_address(request: PrivacyRequest, possible: set[str], digests: set[str]) -> bool:
    """Return whether its note contains an email address that these people have, and no namesake has."""
    addresses = dict(Person.objects.filter(digest__in=possible).values_list("digest", "folded_email"))
    others = {address for digest, address in addresses.items() if digest not in digests}
    note = fold_text(request.note)
    return any(address in note for address in set(addresses.values()) - others - {""})


def _find_possible_people(request: PrivacyRequest) -> set[str]:
    """Return those who matched when it was raised and are still here or, failing that, those who match now."""
    people = Person.objects.filter(digest__in=request.people)
    if request.user_id and not people.exists():
        folded = fold_text(request.user_id)
        tenant = request.tenant
        people = Person.objects.filter(Q(folded_id=folded) | Q(folded_email=folded) | Q(folded_label=folded))
        people = people.filter(project=tenant.project) if tenant.parent else people.filter(project__parent=tenant)
        people = people.filter(app_id=tenant.app_id) if tenant.app_id else people
    return set(people.values_list("digest", flat=True))
