"""Defines the typed tree that every filter is parsed into, and that each backend compiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

from django.utils import timezone

from memadmin.backends.memory import MERGED
from memadmin.backends.special_categories import ANY_SPECIAL, SPECIAL_CATEGORIES
from memadmin.core.unicode import list_spellings


class Field(StrEnum):
    """Each value is the name of a `Memory` attribute."""

    ID = auto()
    TEXT = auto()
    USER_ID = auto()
    AGENT_ID = auto()
    RUN_ID = auto()
    APP_ID = auto()
    SUBJECT = auto()
    NAMESPACE = auto()
    MEMORY_CLASS = auto()
    KIND = auto()
    TAGS = auto()
    CATEGORIES = auto()
    METADATA = auto()
    CREATED_AT = auto()
    UPDATED_AT = auto()
    OBSERVED_AT = auto()
    EXPIRES_AT = auto()
    EXPIRATION_DATE = auto()
    PROJECT_ID = auto()
    LIFECYCLE_STATE = auto()
    SPECIAL_CATEGORIES = auto()


class Op(StrEnum):
    """A missing value meets no condition, so `Not` of any condition matches it."""

    IN = auto()  # Equals one of a tuple of values. For tags and categories: has one of them.
    PRESENT = auto()
    GT = auto()  # In metadata, a number is compared only with numbers, and text with text.
    GTE = auto()
    LT = auto()
    LTE = auto()
    CONTAINS = auto()  # A substring. In metadata, also an item of a list.
    ICONTAINS = auto()  # A substring in any letter case; in metadata, also of a list's items.


@dataclass(frozen=True)
class Condition:
    field: Field
    op: Op
    value: Any = None
    name: str = ""  # The top-level key, for metadata.


@dataclass(frozen=True)
class And:
    items: tuple["Filter", ...]


@dataclass(frozen=True)
class Or:
    items: tuple["Filter", ...]


@dataclass(frozen=True)
class Not:
    item: "Filter"


Filter = Condition | And | Or | Not

EVERYTHING = And(())
CURRENT = Not(Condition(Field.LIFECYCLE_STATE, Op.PRESENT))
NOT_MERGED = Not(Condition(Field.LIFECYCLE_STATE, Op.IN, (MERGED,)))


def all_of(*items: Filter) -> Filter:
    return items[0] if len(items) == 1 else And(items)


def any_of(*items: Filter) -> Filter:
    return items[0] if len(items) == 1 else Or(items)


def equals(field: Field, *values: Any) -> Condition:
    return Condition(field, Op.IN, values)


def present(field: Field) -> Condition:
    return Condition(field, Op.PRESENT)


def equals_or_absent(field: Field, value: str | None) -> Filter:
    """Match this value or, for None, the memories that have no value in the field."""
    return equals(field, value) if value else Not(present(field))


def iter_conditions(where: Filter, *, negated: bool = False) -> Iterator[tuple[Condition, bool]]:
    """Yield each condition, and whether it is negated."""
    match where:
        case And(items) | Or(items):
            for item in items:
                yield from iter_conditions(item, negated=negated)
        case Not(item):
            yield from iter_conditions(item, negated=not negated)
        case _:
            yield where, negated


def iter_conjuncts(where: Filter) -> Iterator[Filter]:
    """Yield the parts that the filter joins with AND."""
    if isinstance(where, And):
        for item in where.items:
            yield from iter_conjuncts(item)
    else:
        yield where


def iter_required_conditions(where: Filter) -> Iterator[Condition]:
    """Yield the conditions that every match meets."""
    return (part for part in iter_conjuncts(where) if isinstance(part, Condition))


def build_expired_filter() -> Filter:
    """Match expired memories. Mem0's expiration date lasts to the end of its day in UTC, unlike a record's time."""
    now = timezone.now()
    return any_of(Condition(Field.EXPIRATION_DATE, Op.LT, now.date()), Condition(Field.EXPIRES_AT, Op.LTE, now))


def build_special_filter(name: str) -> Filter:
    return equals(Field.SPECIAL_CATEGORIES, *(SPECIAL_CATEGORIES if name == ANY_SPECIAL else [name]))


def map_conditions(where: Filter, rewrite: Callable[[Condition], Filter]) -> Filter:
    """Return the filter with each condition replaced by what `rewrite` returns for it."""
    match where:
        case And(items) | Or(items):
            return replace(where, items=tuple(map_conditions(item, rewrite) for item in items))
        case Not(item):
            return Not(map_conditions(item, rewrite))
    return rewrite(where)


def add_spellings(where: Filter) -> Filter:
    """Return the filter with its texts both composed and decomposed, since a store keeps each text as it came."""
    return map_conditions(where, _spell_condition)


def _spell_condition(condition: Condition) -> Filter:
    match condition:
        case Condition(Field.ID | Field.APP_ID):
            return condition  # A memory's key is made from its id, and an app's id is a boundary between tenants.
        case Condition(op=Op.IN, value=values) if any(map(_may_vary, values)):
            others = [value for value in values if not _may_vary(value)]
            return replace(condition, value=(*others, *list_spellings(*filter(_may_vary, values))))
        case Condition(op=Op.CONTAINS | Op.ICONTAINS, value=text) if _may_vary(text):
            return any_of(*(replace(condition, value=spelling) for spelling in list_spellings(text)))
    return condition


def _may_vary(value: Any) -> bool:
    return isinstance(value, str) and not value.isascii()
