"""Makes a filter match its texts however Unicode spells them. A store keeps each text as it came."""

from dataclasses import replace
from typing import Any

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or, any_of
from memadmin.core.unicode import list_spellings

# A memory's key is made from its id, and an app's id is a boundary between tenants.
_EXACT = (Field.ID, Field.APP_ID)


def add_spellings(where: Filter) -> Filter:
    """Return the filter with each of its texts composed and decomposed too."""
    match where:
        case And(items) | Or(items):
            return type(where)(tuple(map(add_spellings, items)))
        case Not(item):
            return Not(add_spellings(item))
        case Condition(field) if field in _EXACT:
            return where
        case Condition(op=Op.IN, value=values) if any(map(_may_vary, values)):
            texts = [value for value in values if _may_vary(value)]
            others = [value for value in values if not _may_vary(value)]
            return replace(where, value=(*others, *list_spellings(*texts)))
        case Condition(op=Op.CONTAINS | Op.ICONTAINS, value=text) if _may_vary(text):
            return any_of(*(replace(where, value=spelling) for spelling in list_spellings(text)))
    return where


def _may_vary(value: Any) -> bool:
    return isinstance(value, str) and not value.isascii()
