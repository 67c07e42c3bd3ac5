"""What a filter says about whose memories are wanted."""

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or, all_of, any_of, equals, present

OWNERS = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID, Field.APP_ID)


def keep_people_apart(where: Filter) -> Filter:
    """When a filter names people, keep to their memories and to those with no `user_id`."""
    if people := _named_people(where):
        return all_of(where, any_of(equals(Field.USER_ID, *sorted(people)), Not(present(Field.USER_ID))))
    return where


def stated(where: Filter, *, negated: bool = False) -> list[Condition]:
    """The conditions on owners that a filter states positively, wildcards included."""
    match where:
        case And(items) | Or(items):
            return [condition for item in items for condition in stated(item, negated=negated)]
        case Not(item):
            return stated(item, negated=not negated)
        case _:
            return [where] if where.field in OWNERS and not negated else []


def _named_people(where: Filter, *, negated: bool = False) -> frozenset[str] | None:
    """The people named, or None where a wildcard asks for everyone."""
    match where:
        case Not(item):
            return _named_people(item, negated=not negated)
        case And(items) | Or(items):
            parts = [_named_people(item, negated=negated) for item in items]
            named = frozenset().union(*filter(None, parts))
            # A wildcard widens alternatives, but beside a condition that names someone it only narrows.
            alternatives = isinstance(where, Or) != negated
            return None if None in parts and (alternatives or not named) else named
        case Condition(Field.USER_ID, op, value) if not negated:
            return frozenset(value) if op is Op.IN else None
        case _:
            return frozenset()
