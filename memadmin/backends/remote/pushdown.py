"""Pushes a filter down to Mem0 as lookups by id. The filter itself is then applied to what comes back."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or
from memadmin.backends.remote import wire
from memadmin.core.unicode import list_spellings

# Ids and reserved keys, all of which a memory must have. An empty lookup is the whole store.
Lookup = dict[str, str]
Hints = Sequence[Filter]  # Every match meets each of them, so they may narrow a call.
KEY = "key"
MOST_LOOKUPS = 200
_ABSENT = ""


def find_lookups(where: Filter, project_id: int) -> list[Lookup]:
    """Return lookups that together select every match. With none, nothing can match."""
    lookups = [{name: value for name, value in lookup.items() if value} for lookup in _build_lookups(where, project_id)]
    is_too_many = len(lookups) > MOST_LOOKUPS and not all(KEY in lookup for lookup in lookups)
    return [{}] if is_too_many else _drop_redundant(lookups)


def spell_lookup(lookup: Lookup) -> list[Lookup]:
    """Return the lookup in every Unicode spelling of its user, agent and run."""
    named = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID)
    choices = [list_spellings(value) if name in named else [value] for name, value in lookup.items()]
    return [dict(zip(lookup, values, strict=True)) for values in product(*choices)]


def _build_lookups(where: Filter, project_id: int) -> list[Lookup]:
    match where:
        case And(items):
            return reduce(_intersect, (_build_lookups(item, project_id) for item in items), [{}])
        case Or(items):
            return [lookup for item in items for lookup in _build_lookups(item, project_id)]
        case Not(Condition(Field.NAMESPACE, Op.PRESENT)):
            return [{wire.ID: _ABSENT}]  # Only a record is looked up by an id other than Mem0's.
        case Not(Condition(Field.USER_ID, Op.PRESENT)):
            return [{Field.USER_ID.value: _ABSENT}]
        case Condition(Field.PROJECT_ID, Op.IN, values):
            return [{}] if project_id in values else []
        case Condition(field, Op.IN, values):
            return [lookup for value in values for lookup in _build_value_lookups(field, value)]
    return [{}]


def _build_value_lookups(field: Field, value: str) -> list[Lookup]:
    if value == "*":  # Mem0 would take it for a wildcard, and its server even in a delete.
        return [{}]
    match field:
        case Field.USER_ID | Field.AGENT_ID | Field.RUN_ID | Field.APP_ID:
            return [{field.value: value}]
        case Field.SUBJECT:
            return [{Field.USER_ID.value: value}, {wire.SUBJECT: value}]
        case Field.NAMESPACE:
            return [{Field.RUN_ID.value: wire.derive_run_id(value)}]
        case Field.ID:
            return [{wire.ID: value}, *([{KEY: value}] if wire.is_key(value) else [])]
    return [{}]


def _intersect(left: list[Lookup], right: list[Lookup]) -> list[Lookup]:
    if min(len(left), len(right)) > 2 and len(left) * len(right) > MOST_LOOKUPS**2 // 8:
        return min(left, right, key=len)  # Either side alone still covers every match.
    pairs = product(left, right)
    return [first | second for first, second in pairs if first | second == second | first]  # No field has two values.


def _drop_redundant(lookups: list[Lookup]) -> list[Lookup]:
    """Return the lookups without those that another already covers."""
    kept: list[Lookup] = []
    for lookup in sorted(lookups, key=len):
        if not any(other.items() <= lookup.items() for other in kept):
            kept.append(lookup)
    return kept
