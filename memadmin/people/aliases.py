"""Makes several ids in one app one person: a write goes to the main id, and a read covers them all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from django.db.models import F, Q
from django.db.models.functions import Coalesce

from memadmin.backends import filters
from memadmin.backends.contract import Scope
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, any_of, equals
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.db.locking import require_locked
from memadmin.core.db.sql import fetch_rows, make_placeholders
from memadmin.core.errors import Conflict, Invalid, NotFound, TooLarge
from memadmin.core.unicode import compose, list_spellings
from memadmin.people import data_registry, directory, legal_holds, suppression
from memadmin.people.models import Person, fold_text
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action


def add_aliases_to_filter(scopes: Sequence[Scope], where: Filter) -> Filter:
    """Wherever the filter names a person, name their other ids too. Those count only in the person's own app."""
    named_ids = [user_id for condition, _ in filters.iter_conditions(where) for user_id in _get_user_ids(condition)]
    ids = set(list_spellings(*named_ids))
    folded = set(map(fold_text, ids))
    if not ids or not _may_have_aliases(folded):
        return where
    named = Person.objects.filter(in_scopes(scopes), folded_id__in=folded, user_id__in=ids)
    mains = named.values(main=Coalesce("alias_of", "pk"))
    families: dict[Person, list[str]] = {}
    for alias in Person.objects.filter(alias_of__in=mains).select_related("alias_of"):
        families.setdefault(alias.main, [alias.main.user_id]).append(alias.user_id)
    return filters.map_conditions(where, lambda condition: _add_aliases(condition, families))


def _may_have_aliases(folded: set[str]) -> bool:
    """Return whether any of the ids has an alias in any app. Few have, and this is far cheaper than listing them."""
    sql = f"""SELECT 1 FROM people_person named
        JOIN people_person alias ON alias.alias_of_id = coalesce(named.alias_of_id, named.id)
        WHERE named.folded_id IN ({make_placeholders(folded)}) LIMIT 1"""
    return bool(fetch_rows(sql, folded))


def use_main_ids(memories: Sequence[Memory]) -> list[Memory]:
    """Return the memories, each under its person's main id."""
    moved = []
    for memory, main in zip(memories, directory.find_main_people(memories), strict=True):
        if main and main.user_id != memory.subject:
            memory = replace(memory, subject=main.user_id, user_id=main.user_id if memory.user_id else memory.user_id)
        moved.append(memory)
    return moved


def list_people_to_link(person: Person, user_id: str) -> list[Person]:
    """Return who would become part of `person` if this id were linked: whoever has it now, with their aliases."""
    user_id = validation.clean_id(user_id, "alias")
    known = Person.objects.filter(project=person.project_id, app_id=person.app_id, folded_id=fold_text(user_id))
    other = known.filter(user_id__in=list_spellings(user_id)).first()
    if not other:
        return []
    if other.main == person:
        raise Invalid("That is already one of this person's ids.", field="alias")
    return [other.main, *other.main.shown_aliases]


def link_alias(access: Access, digest: str, user_id: str) -> None:
    """Make an id, and any that are linked to it, aliases of a person."""
    with directory.lock_writable_person(access, digest) as (person, home):
        others = list_people_to_link(person, user_id)
        if not others:
            user_id = validation.clean_id(user_id, "alias")
            others = [directory.get_or_create_person(person.project_id, person.app_id, user_id)]
        _link_people(access, home, person, others)


def unlink_alias(access: Access, digest: str, alias_digest: str) -> None:
    """Unlink an alias, together with the ids that it came with and what was stored under them all.

    What was written through them while they were linked stays with the main id.
    """
    with directory.lock_writable_person(access, digest) as (person, home):
        alias = person.shown_aliases.filter(digest=alias_digest).first()
        if not alias:
            raise NotFound("This person has no such alias.")
        others = list(person.shown_aliases)
        leaving = [alias]
        for member in leaving:  # The list grows, so it also gets the ids that came with those.
            leaving.extend(other for other in others if other.came_with_id == member.pk)
        unlink_exactly(access, home, person, leaving)


def set_aliases(access: Access, digest: str, user_ids: Iterable[str]) -> None:
    """Replace a person's aliases. None is taken from someone else: staff do that, seeing what would be joined."""
    with directory.lock_writable_person(access, digest) as (person, home):
        wanted = {compose(user_id): user_id for user_id in user_ids}
        wanted.pop(compose(person.user_id), None)
        if len(wanted) > limits.ALIASES:
            raise _make_too_many_error()
        current = {compose(alias.user_id): alias for alias in person.shown_aliases}
        new_ids = [user_id for name, user_id in wanted.items() if name not in current]
        new = [directory.get_or_create_person(person.project_id, person.app_id, user_id) for user_id in new_ids]
        if any(other.alias_of_id or other.shown_aliases.exists() for other in new):
            message = "One of `aliases` already belongs to another person. Staff can join the two, on a person's page."
            raise Conflict(message, code="alias_taken", field="aliases")
        unlink_exactly(access, home, person, [alias for name, alias in current.items() if name not in wanted])
        _link_people(access, home, person, new)


def _link_people(access: Access, home: Tenant, person: Person, others: list[Person]) -> None:
    if not others:
        return
    if person.shown_aliases.count() + len(others) > limits.ALIASES:
        raise _make_too_many_error()
    digests = [member.digest for member in (person, *others)]
    # Otherwise the new main id would be a way round "stop remembering me".
    suppression.require_not_suppressed(directory.include_spellings(digests))
    joined = Person.objects.filter(pk__in=[other.pk for other in others])
    joined.filter(Q(came_with=None) | Q(alias_of=None)).update(came_with=F("alias_of"))
    joined.update(alias_of=person)
    Person.objects.filter(spelling_of__in=others).update(alias_of=person)
    chains.append_event(home.chain, access.actor, Action.PERSON_LINKED, people=digests)


def unlink_exactly(access: Access, home: Tenant, person: Person, aliases: list[Person]) -> None:
    """Unlink exactly these aliases. Call it under the lock of their app, once the act is authorised."""
    require_locked(home.get_app_lock_path(person.app_id))
    aliases = [alias for alias in aliases if not alias.spelling_of_id]
    if not aliases:
        return
    suppression.require_not_erasing([person.digest])
    if legal_holds.find_held_digests([person.digest]):
        raise Conflict("This person is under a legal hold, which an unlinked id would escape.", code="held")
    family = [member.digest for member in directory.include_aliases([person])]
    leaving = {alias.pk: alias for alias in aliases}
    for alias in aliases:
        main = alias
        while main.came_with_id in leaving:
            main = leaving[main.came_with_id]
        came_with = alias.came_with_id if main is not alias and alias.came_with_id != main.pk else None
        Person.objects.filter(pk=alias.pk).update(alias_of=None if main is alias else main, came_with=came_with)
        alias.spellings.update(alias_of=main)
    person.aliases.filter(came_with__in=aliases).update(came_with=None)  # An agent has listed them to stay.
    for source in data_registry.list_data_sources():
        if source.unlink:
            source.unlink(family)
    digests = [member.digest for member in (person, *aliases)]
    chains.append_event(home.chain, access.actor, Action.PERSON_UNLINKED, people=digests)


def _make_too_many_error() -> TooLarge:
    return TooLarge(f"A person can have up to {limits.ALIASES} aliases.", field="aliases")


def _get_user_ids(condition: Condition) -> tuple[str, ...]:
    return condition.value if condition.op is Op.IN and condition.field in (Field.USER_ID, Field.SUBJECT) else ()


def _add_aliases(condition: Condition, families: dict[Person, list[str]]) -> Filter:
    spellings = set(list_spellings(*_get_user_ids(condition)))
    named = {person: ids for person, ids in families.items() if not spellings.isdisjoint(ids)}
    if not named:
        return condition
    in_own_app = []
    for person, ids in named.items():
        in_app = (equals(Field.PROJECT_ID, person.project_id), filters.equals_or_absent(Field.APP_ID, person.app_id))
        in_own_app.append(all_of(*in_app, equals(condition.field, *ids)))
    # The first part is implied by the second, but it is the one that an index can seek to.
    every_id = dict.fromkeys(chain(condition.value, *named.values()))
    return all_of(equals(condition.field, *every_id), any_of(condition, *in_own_app))
