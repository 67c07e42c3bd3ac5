"""Keeps the list of people, and finds them by id, name or email address."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db.models import Q, QuerySet, prefetch_related_objects
from django.db.models.functions import Coalesce

from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.words import fold_letters
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.db.pipelining import Statement, fetch
from memadmin.core.db.sql import insert_later, list_columns, make_placeholders, to_model
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose, list_spellings
from memadmin.people.models import Person, fold_text, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail import chains
from memadmin.trail.actions import Action


def get_subject_digest(memory: Memory) -> str | None:
    return person_digest(memory.project_id, memory.app_id, memory.subject) if memory.subject else None


def select_visible_people(tenants: AccessibleTenants) -> QuerySet[Person]:
    return Person.objects.filter(in_scopes(tenants.scopes)).order_by("folded_label", "pk")


def select_main_people(tenants: AccessibleTenants) -> QuerySet[Person]:
    """Return each visible person once, under their main id."""
    return select_visible_people(tenants).filter(alias_of=None)


def include_aliases(people: Sequence[Person]) -> list[Person]:
    return [*people, *Person.objects.filter(alias_of__in=people).order_by("user_id")]


def include_spellings(digests: Collection[str]) -> set[str]:
    """Return these digests, and those of the other spellings of the same ids."""
    shown = Person.objects.filter(digest__in=digests).values(shown=Coalesce("spelling_of", "pk"))
    others = Person.objects.filter(spelling_of__in=shown).values("pk")
    spellings = Person.objects.filter(pk__in=shown.union(others))  # For an OR, PostgreSQL would read every person.
    return {*digests, *spellings.values_list("digest", flat=True)}


def select_families(people: QuerySet[Person]) -> QuerySet[Person]:
    """Return these people under each of their ids, whichever of those is given."""
    mains = people.order_by().values(main=Coalesce("alias_of", "pk"))
    aliases = Person.objects.filter(alias_of__in=mains).values("pk")
    return Person.objects.filter(pk__in=mains.union(aliases))  # For an OR, PostgreSQL would read every person.


def select_digests(people: QuerySet[Person]) -> QuerySet[Person, Any]:
    """Return a subquery for the digests of these people and of their aliases."""
    return select_families(people).values("digest")


def get_person(tenants: AccessibleTenants, digest: str) -> Person:
    person = select_visible_people(tenants).filter(digest=digest).select_related("alias_of").first()
    if not person:
        raise NotFound("There is no such person here.")
    return person.main


def get_writable_person(access: Access, digest: str) -> tuple[Person, Tenant]:
    """Return a person whom the caller may change, and their tenant."""
    tenants = AccessibleTenants(access, Permission.READ)
    person = get_person(tenants, digest)
    home = tenants.home(person.project_id, person.app_id)
    access.require(Permission.WRITE, home.parts)
    return person, home


@contextmanager
def lock_person(tenants: AccessibleTenants, digest: str) -> Iterator[Person]:
    """Run a block in a transaction that has locked a person's app, and yield the person as they then stand."""
    with locked(*tenants.list_lock_paths([get_person(tenants, digest)])):
        yield get_person(tenants, digest)


@contextmanager
def lock_writable_person(access: Access, digest: str) -> Iterator[tuple[Person, Tenant]]:
    """Lock a person whom the caller may change, and yield them with their tenant."""
    person, home = get_writable_person(access, digest)
    with locked(home.get_app_lock_path(person.app_id)):
        yield get_writable_person(access, digest)


def find_by_id(tenants: AccessibleTenants, user_id: str) -> list[Person]:
    """Return the people, one in each app at most, who have exactly this id or alias."""
    return list(filter_people(tenants, Q(folded_id=fold_text(user_id), user_id__in=list_spellings(user_id))))


def find_by_digests(tenants: AccessibleTenants, digests: Collection[str]) -> list[Person]:
    """Return the people whom these digests now lead to."""
    return list(filter_people(tenants, Q(digest__in=digests)))


def find_exact_matches(tenants: AccessibleTenants, text: str) -> QuerySet[Person]:
    """Return the people whose whole id, name or email address is `text`, in any letter case."""
    folded = fold_text(text)
    return filter_people(tenants, Q(folded_id=folded) | Q(folded_email=folded) | Q(folded_label=folded))


def find_by_prefix(tenants: AccessibleTenants, text: str) -> QuerySet[Person]:
    """Return the people whose id or address starts with `text`, or whose name's words start with its words."""
    folded = fold_text(text)
    words = fold_letters(folded).split()[:8]
    in_name = (Q(plain_label__startswith=word) | Q(plain_label__contains=f" {word}") for word in words)
    return filter_people(tenants, Q(folded_id__startswith=folded) | Q(folded_email__startswith=folded) | Q(*in_name))


def find_subjects(memories: Iterable[Memory]) -> dict[str | None, Person]:
    return {person.digest: person for person in _load_people(select_subjects(memories))}


def select_subjects(memories: Iterable[Memory]) -> Statement:
    return _select_people(map(get_subject_digest, memories))


def find_main_people(memories: Sequence[Memory]) -> list[Person | None]:
    """Return each memory's person, if they are listed. Whoever is listed has a row under their composed id."""
    digests = [
        person_digest(memory.project_id, memory.app_id, compose(memory.subject)) if memory.subject else ""
        for memory in memories
    ]
    mains = {person.digest: person.main for person in _load_people(_select_people(digests))}
    return [mains.get(digest) for digest in digests]


def _select_people(digests: Iterable[str | None]) -> Statement:
    wanted = tuple(sorted(set(filter(None, digests))))
    sql = f"SELECT {list_columns(Person)} FROM people_person WHERE digest IN ({make_placeholders(wanted)})"
    return Statement(sql, wanted)


def _load_people(query: Statement) -> list[Person]:
    people = [to_model(Person, row) for row in fetch(query)] if query.params else []
    prefetch_related_objects([person for person in people if person.alias_of_id], "alias_of")
    return people


def get_or_create_person(project_id: int, app_id: str | None, user_id: str) -> Person:
    """Return the row that shows this id, and not its main id's. It is made if nothing has been stored under it yet."""
    insert_people([draft_person(project_id, app_id, user_id)])
    person = Person.objects.get(digest=person_digest(project_id, app_id, user_id))
    return person.spelling_of or person


def insert_people(people: list[Person]) -> None:
    """Store the drafts that are not listed yet, each under every spelling of its id."""
    insert_later(people, ignore_conflicts=True)
    for person in people:
        if len(list_spellings(person.user_id)) > 1:
            _link_spellings(person)


def _link_spellings(person: Person) -> None:
    """List an id under each of its spellings, as one person. The one that came first is shown."""
    spellings = [spelling for spelling in draft_spellings(person) if len(spelling.user_id) <= limits.ID_LENGTH]
    with locked(person.project.get_app_lock_path(person.app_id)):
        Person.objects.bulk_create(spellings, ignore_conflicts=True)
        rows = Person.objects.filter(digest__in=include_spellings([spelling.digest for spelling in spellings]))
        shown = rows.filter(spelling_of=None).order_by("pk").first()
        if shown:
            rows.exclude(pk=shown.pk).update(spelling_of=shown, alias_of=shown.main)


def draft_person(project_id: int, app_id: str | None, user_id: str) -> Person:
    digest = person_digest(project_id, app_id, user_id)
    person = Person(digest=digest, project_id=project_id, app_id=app_id or "", user_id=user_id)
    person.refold()
    return person


def draft_spellings(person: Person) -> list[Person]:
    return [draft_person(person.project_id, person.app_id, spelling) for spelling in list_spellings(person.user_id)]


def draft_in_each_app(accessible: AccessibleTenants, user_id: str) -> list[Person]:
    """Return the id as it would be in each project and app, without storing it."""
    return [draft_person(home.project.pk, home.app_id, user_id) for home in accessible.tenants if home.parent]


def hash_details(person: Person) -> str:
    return keyed_hash("details", person.typed_name, person.typed_email)


def save_details(access: Access, digest: str, *, name: str, email: str, seen: str | None = None) -> Person:
    """Set the name and email address that a person is found by. A blank one falls back to the metadata's."""
    with lock_writable_person(access, digest) as (person, home):
        if seen is not None and seen != hash_details(person):
            raise Conflict("Someone changed these details while you were editing. Save again to replace theirs.")
        person.typed_name = validation.clean_label(name, "name") if name.strip() else ""
        person.typed_email = validation.clean_email(email, "email") if email.strip() else ""
        person.refold()
        person.save(update_fields=Person.DETAILS)
        chains.append_event(home.chain, access.actor, Action.PERSON_UPDATED, people=[digest])
        return person


def filter_people(tenants: AccessibleTenants, condition: Q) -> QuerySet[Person]:
    """Return the visible people who meet the condition, either themselves or through an alias."""
    mains = Person.objects.filter(condition).values(main=Coalesce("alias_of", "pk"))
    return select_visible_people(tenants).filter(pk__in=mains)
