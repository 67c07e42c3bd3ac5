"""Works out whose memories a filter asks for."""

from collections.abc import Collection

from memadmin.backends import filters
from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or, all_of, any_of, equals, present

OWNER_FIELDS = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID, Field.APP_ID)
HAS_USER_ID = present(Field.USER_ID)
NO_USER_ID = Not(HAS_USER_ID)


def keep_people_apart(where: Filter) -> Filter:
    """Keep a filter to the memories with no `user_id`, and to those of the people whom it asks for.

    It asks for people by their ids, or for all by a wildcard. With neither, it asks for those in the runs and apps
    that it names. One agent talks to everyone, so naming an agent asks for nobody.
    """
    people = _find_named_people(where)
    if people is None:
        return where
    if people:
        return all_of(where, any_of(equals(Field.USER_ID, *sorted(people)), NO_USER_ID))
    places = _find_named_scopes(where)
    if any(condition in places for condition in filters.iter_required_conditions(where)):
        return where
    return all_of(where, any_of(*places, NO_USER_ID))


def asks_for_everyone(where: Filter) -> bool:
    return _find_named_people(where) is None


def list_owner_conditions(where: Filter, *, negated: bool = False) -> list[Condition]:
    """Return the conditions on owners that a filter states positively, wildcards included."""
    parts = filters.iter_conditions(where, negated=negated)
    return [condition for condition, is_negated in parts if condition.field in OWNER_FIELDS and not is_negated]


def is_confined(where: Filter, owners: Collection[Field]) -> bool:
    """Say whether every match must have an id that the filter names, for one of these owners."""
    match where:
        case And(items):
            return any(is_confined(item, owners) for item in items)
        case Or(items):
            return all(is_confined(item, owners) for item in items)
        case Not():
            return False
        case _:
            return where.field in owners and where.op is Op.IN


def _find_named_people(where: Filter, *, negated: bool = False) -> frozenset[str] | None:
    """Return the ids of the people named, or None where a wildcard asks for everyone."""
    match where:
        case Not(item):
            return _find_named_people(item, negated=not negated)
        case And(items) | Or(items):
            parts = [_find_named_people(item, negated=negated) for item in items]
            named = frozenset().union(*filter(None, parts))
            # A wildcard widens alternatives, but beside a condition that names someone it only narrows.
            alternatives = isinstance(where, Or) != negated
            return None if None in parts and (alternatives or not named) else named
        case Condition(Field.USER_ID, op, value) if not negated:
            return frozenset(value) if op is Op.IN else None
        case _:
            return frozenset()


def _find_named_scopes(where: Filter, *, negated: bool = False) -> list[Condition]:
    """Return the conditions that name a run or an app, or the namespace or subject of records."""
    match where:
        case Not(item):
            return _find_named_scopes(item, negated=not negated)
        case And(items) | Or(items):
            places = [place for item in items for place in _find_named_scopes(item, negated=negated)]
            if isinstance(where, Or) != negated:
                return places
            if (HAS_USER_ID if negated else NO_USER_ID) in items:
                return []
            # Beside an agent, an app only says where that agent is. Clients repeat their key's app on every call.
            has_agent = any(owner.field is Field.AGENT_ID for owner in list_owner_conditions(where, negated=negated))
            return [place for place in places if not (has_agent and place.field is Field.APP_ID)]
        case Condition(Field.RUN_ID | Field.APP_ID | Field.NAMESPACE | Field.SUBJECT, Op.IN) if not negated:
            return [where]
        case _:
            return []
