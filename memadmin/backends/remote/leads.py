"""Works out where at Mem0 a filter's matches can be. The filter itself is then applied to what comes back."""

from functools import reduce
from itertools import product

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or
from memadmin.backends.remote import wire
from memadmin.core.unicode import list_spellings

# Ids and reserved keys, all of which a memory must have. An empty lead is the whole store.
Lead = dict[str, str]
KEY = "key"
MOST_LEADS = 200
_ABSENT = ""


def find_leads(where: Filter, project_id: int) -> list[Lead]:
    """Every match is on at least one lead. With no leads, nothing can match."""
    found = [{name: value for name, value in lead.items() if value} for lead in _leads(where, project_id)]
    return _widest(found) if len(found) <= MOST_LEADS or all(KEY in lead for lead in found) else [{}]


def respell(lead: Lead) -> list[Lead]:
    """Return the lead in every Unicode spelling of its user, agent and run."""
    named = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID)
    choices = [list_spellings(value) if name in named else [value] for name, value in lead.items()]
    return [dict(zip(lead, values, strict=True)) for values in product(*choices)]


def _leads(where: Filter, project_id: int) -> list[Lead]:
    match where:
        case And(items):
            return reduce(_both, (_leads(item, project_id) for item in items), [{}])
        case Or(items):
            return [lead for item in items for lead in _leads(item, project_id)]
        case Not(Condition(Field.NAMESPACE, Op.PRESENT)):
            return [{wire.ID: _ABSENT}]  # Only a record is looked up by an id other than Mem0's.
        case Not(Condition(Field.USER_ID, Op.PRESENT)):
            return [{Field.USER_ID.value: _ABSENT}]
        case Condition(Field.PROJECT_ID, Op.IN, values):
            return [{}] if project_id in values else []
        case Condition(field, Op.IN, values):
            return [lead for value in values for lead in _for_value(field, value)]
    return [{}]


def _for_value(field: Field, value: str) -> list[Lead]:
    if value == "*":  # Mem0 would take it for a wildcard, and its server even in a delete.
        return [{}]
    match field:
        case Field.USER_ID | Field.AGENT_ID | Field.RUN_ID | Field.APP_ID:
            return [{field.value: value}]
        case Field.SUBJECT:
            return [{Field.USER_ID.value: value}, {wire.SUBJECT: value}]
        case Field.NAMESPACE:
            return [{Field.RUN_ID.value: wire.run_for(value)}]
        case Field.ID:
            return [{wire.ID: value}, *([{KEY: value}] if wire.is_key(value) else [])]
    return [{}]


def _both(left: list[Lead], right: list[Lead]) -> list[Lead]:
    if min(len(left), len(right)) > 2 and len(left) * len(right) > MOST_LEADS**2 // 8:
        return min(left, right, key=len)  # Either side alone still covers every match.
    return [a | b for a in left for b in right if all(a.get(name, value) == value for name, value in b.items())]


def _widest(leads: list[Lead]) -> list[Lead]:
    """Without those that another already covers."""
    kept: list[Lead] = []
    for lead in sorted(leads, key=len):
        if not any(other.items() <= lead.items() for other in kept):
            kept.append(lead)
    return kept
