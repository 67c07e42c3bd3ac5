"""Makes several ids in one app one person: a write goes to the main id, and a read covers them all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from memadmin.backends.contract import Scope
from memadmin.backends.filters import (
    And,
    Condition,
    Field,
    Filter,
    Not,
    Op,
    Or,
    all_of,
    any_of,
    conditions,
    equals,
    exactly,
)
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.sql import fetch_rows, placeholders
from memadmin.core.errors import Conflict, Invalid, NotFound, TooLarge
from memadmin.core.unicode import compose, list_spellings
from memadmin.people import data_registry, directory, legal_holds, suppression
from memadmin.people.models import Person, fold
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import Reach
from memadmin.trail import chains
from memadmin.trail.actions import Action

_PERSON_FIELDS = (Field.USER_ID, Field.SUBJECT)


def widen(scopes: Sequence[Scope], where: Filter) -> Filter:
    """Wherever the filter names a person, name their other ids too. Those count only in the person's own app."""
    ids = set(list_spellings(*_named(where)))
    folded = set(map(fold, ids))
    if not ids or not _may_have_aliases(folded):
        return where
    families: dict[Person, list[str]] = {}
    for alias in _aliases_of(ids, folded, scopes):
        families.setdefault(alias.main, [alias.main.user_id]).append(alias.user_id)
    return _add_aliases(where, families) if families else where


def _may_have_aliases(folded: set[str]) -> bool:
    """Return whether any of the ids has an alias in any app. Few have, and this is far cheaper than `_aliases_of`."""
    sql = f"""SELECT 1 FROM people_person named
        JOIN people_person alias ON alias.alias_of_id = coalesce(named.alias_of_id, named.id)
        WHERE named.folded_id IN ({placeholders(folded)}) LIMIT 1"""
    return bool(fetch_rows(sql, folded))


def _aliases_of(ids: set[str], folded: set[str], scopes: Sequence[Scope]) -> QuerySet[Person]:
    named = Person.objects.filter(in_scopes(scopes), folded_id__in=folded, user_id__in=ids)
    return Person.objects.filter(alias_of__in=named.values(main=Coalesce("alias_of", "pk"))).select_related("alias_of")


def resolved(memories: Sequence[Memory]) -> list[Memory]:
    """The memories, each under its person's main id."""

    def under_main(memory: Memory, main: Person | None) -> Memory:
        if not main or main.user_id == memory.subject:
            return memory
        return replace(memory, subject=main.user_id, user_id=memory.user_id and main.user_id)

    return list(map(under_main, memories, directory.find_main_people(memories)))


def joining(person: Person, user_id: str) -> list[Person]:
    """Who would become part of `person` if this id were linked: whoever has it now, with their aliases."""
    user_id = validation.clean_id(user_id, "alias")
    known = Person.objects.filter(project=person.project_id, app_id=person.app_id, folded_id=fold(user_id))
    if not (other := known.filter(user_id__in=list_spellings(user_id)).first()):
        return []
    if other.main == person:
        raise Invalid("That is already one of this person's ids.", field="alias")
    return [other.main, *other.main.shown_aliases]


@transaction.atomic
def link(access: Access, digest: str, user_id: str) -> None:
    """Make an id, and any that are linked to it, aliases of a person."""
    person, home = _open(access, digest)
    if not (others := joining(person, user_id)):
        others = [directory.enter(person.project_id, person.app_id, validation.clean_id(user_id, "alias"))]
    _link_people(access, home, person, others)


@transaction.atomic
def unlink(access: Access, digest: str, alias_digest: str) -> None:
    """The alias takes with it the ids that it came with, and what was stored under them all.

    What was written through them since is the main id's.
    """
    person, home = _open(access, digest)
    if not (alias := person.shown_aliases.filter(digest=alias_digest).first()):
        raise NotFound("This person has no such alias.")
    separate(access, home, person, _list_linked_with(person, alias))


@transaction.atomic
def set_aliases(access: Access, digest: str, user_ids: Iterable[str]) -> None:
    """Replace a person's aliases. It takes none from someone else: staff do that, seeing what would be joined."""
    person, home = _open(access, digest)
    wanted = {compose(user_id): user_id for user_id in user_ids}
    wanted.pop(compose(person.user_id), None)
    if len(wanted) > limits.ALIASES:
        raise _make_too_many_error()
    had = {compose(alias.user_id): alias for alias in person.shown_aliases}
    new = [directory.enter(person.project_id, person.app_id, wanted[name]) for name in wanted if name not in had]
    if any(other.alias_of_id or other.shown_aliases.exists() for other in new):
        message = "One of `aliases` already belongs to another person. Staff can join the two, on a person's page."
        raise Conflict(message, code="alias_taken", field="aliases")
    separate(access, home, person, [alias for name, alias in had.items() if name not in wanted])
    _link_people(access, home, person, new)


def _open(access: Access, digest: str) -> tuple[Person, Tenant]:
    reach = Reach(access, Permission.READ)
    person = directory.get_person(reach, digest)
    home = reach.home(person.project_id, person.app_id)
    access.require(Permission.WRITE, home.parts)
    return person, home


def _link_people(access: Access, home: Tenant, person: Person, others: list[Person]) -> None:
    if not others:
        return
    if person.shown_aliases.count() + len(others) > limits.ALIASES:
        raise _make_too_many_error()
    digests = [each.digest for each in (person, *others)]
    # Or the new main id would be a way round "stop remembering me".
    suppression.require_not_suppressed(directory.with_spellings(digests))
    joined = Person.objects.filter(pk__in=[other.pk for other in others])
    joined.filter(Q(came_with=None) | Q(alias_of=None)).update(came_with=F("alias_of"))
    joined.update(alias_of=person)
    Person.objects.filter(spelling_of__in=others).update(alias_of=person)
    chains.append(home.chain, access.actor, Action.PERSON_LINKED, people=digests)


def separate(access: Access, home: Tenant, person: Person, aliases: list[Person]) -> None:
    """Unlink exactly these aliases. Call it inside a transaction, once the act is authorised."""
    aliases = [alias for alias in aliases if not alias.spelling_of_id]
    if not aliases:
        return
    suppression.require_not_erasing([person.digest])
    if legal_holds.held([person.digest]):
        raise Conflict("This person is under a legal hold, which an unlinked id would escape.", code="held")
    family = [member.digest for member in directory.with_aliases([person])]
    leaving = {alias.pk: alias for alias in aliases}
    for alias in aliases:
        main = alias
        while main.came_with_id in leaving:
            main = leaving[main.came_with_id]
        came_with = alias.came_with_id if main is not alias and alias.came_with_id != main.pk else None
        Person.objects.filter(pk=alias.pk).update(alias_of=None if main is alias else main, came_with=came_with)
        alias.spellings.update(alias_of=main)
    person.aliases.filter(came_with__in=aliases).update(came_with=None)  # An agent has listed them to stay.
    for holding in data_registry.everything():
        if holding.unlink:
            holding.unlink(family)
    chains.append(home.chain, access.actor, Action.PERSON_UNLINKED, people=[each.digest for each in (person, *aliases)])


def _list_linked_with(person: Person, alias: Person) -> list[Person]:
    """Return an alias with the ids that came with it, and those that came with them."""
    others, found = list(person.shown_aliases), [alias]
    for member in found:
        found.extend(other for other in others if other.came_with_id == member.pk)
    return found


def _make_too_many_error() -> TooLarge:
    return TooLarge(f"A person can have up to {limits.ALIASES} aliases.", field="aliases")


def _named(where: Filter) -> Iterator[str]:
    named = (each for each, _ in conditions(where) if each.op is Op.IN and each.field in _PERSON_FIELDS)
    return (user_id for each in named for user_id in each.value)


def _add_aliases(where: Filter, families: dict[Person, list[str]]) -> Filter:
    match where:
        case And(items) | Or(items):
            return replace(where, items=tuple(_add_aliases(item, families) for item in items))
        case Not(item):
            return Not(_add_aliases(item, families))
        case Condition(field, Op.IN, named) if field in _PERSON_FIELDS:
            spellings = set(list_spellings(*named))
            theirs = {person: ids for person, ids in families.items() if not spellings.isdisjoint(ids)}
            exact = (
                all_of(
                    equals(Field.PROJECT_ID, each.project_id), exactly(Field.APP_ID, each.app_id), equals(field, *ids)
                )
                for each, ids in theirs.items()
            )
            # The first part is implied by the second, but it is the one that an index can seek to.
            every_id = dict.fromkeys([*named, *(user_id for ids in theirs.values() for user_id in ids)])
            return all_of(equals(field, *every_id), any_of(where, *exact)) if theirs else where
    return where
