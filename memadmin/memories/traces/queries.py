"""Represents what an agent asked, in a form that can be stored and asked again."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, NamedTuple, Self

from memadmin.backends import filters
from memadmin.backends.contract import SearchOptions
from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or
from memadmin.memories.read.scopes import OWNER_FIELDS

SCOPE_FIELDS = (*OWNER_FIELDS, Field.SUBJECT, Field.NAMESPACE)
_FREE_TEXT = (Field.TEXT, Field.METADATA, Field.TAGS, Field.CATEGORIES, Field.KIND)
_TIMES = (Field.CREATED_AT, Field.UPDATED_AT, Field.OBSERVED_AT, Field.EXPIRES_AT)


class ServedHit(NamedTuple):
    handle: str  # Blank once the memory has been deleted for good.
    score: float | None  # A recall with no query goes by time.
    checksum: int | None  # Of its text. With the trace's time, it names the revision, also at Mem0.


def compute_checksum(text: str | None) -> int:
    return zlib.crc32((text or "").encode(errors="replace"))


@dataclass(frozen=True, repr=False)
class Question:
    query: str
    where: Filter  # As the agent stated it, with its profile's default scope.
    limit: int
    threshold: float = 0.0
    show_expired: bool = False
    # Only a recall has these.
    text_contains: str = ""
    offset: int = 0
    oldest_first: bool = False
    # Only a search has these.
    latest_only: bool = False
    include_merged: bool = False
    options: SearchOptions = field(default_factory=SearchOptions, hash=False)

    @property
    def for_records(self) -> bool:
        return any(condition.field is Field.NAMESPACE for condition in filters.iter_required_conditions(self.where))

    @property
    def requires_app(self) -> bool:
        required = filters.iter_required_conditions(self.where)
        return any(condition.field is Field.APP_ID and condition.op is Op.IN for condition in required)

    def dump(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value or name == "query"}
        return given | {"where": _dump_filter(self.where)}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = stored | {"where": _load_filter(stored["where"])}
        return cls(**fields)

    def rewrite_text(self, rewrite: Callable[[Any], Any]) -> Self:
        """Return the question with its free text rewritten. Ids and times stay as they are."""

        def rewrite_condition(condition: Condition, _: bool) -> Filter:
            if condition.field in _FREE_TEXT:
                return replace(condition, value=rewrite(condition.value), name=rewrite(condition.name))
            return condition

        texts = {"query": rewrite(self.query), "text_contains": rewrite(self.text_contains)}
        return replace(self, where=map_conditions(self.where, rewrite_condition), **texts)


def list_free_text(stored: dict[str, Any]) -> list[Any]:
    """Return the parts of a stored question that `Question.rewrite_text` rewrites."""
    stated = (part for part, _ in filters.iter_conditions(_load_filter(stored["where"])) if part.field in _FREE_TEXT)
    return [stored["query"], stored.get("text_contains"), *([condition.name, condition.value] for condition in stated)]


def map_conditions(where: Filter, change: Callable[[Condition, bool], Filter], *, negated: bool = False) -> Filter:
    match where:
        case And(items) | Or(items):
            return type(where)(tuple(map_conditions(item, change, negated=negated) for item in items))
        case Not(item):
            return Not(map_conditions(item, change, negated=not negated))
        case _:
            return change(where, negated)


def format_filter(where: Filter, *, nested: bool = False) -> str:
    """Return a filter in words, as in `user_id = alice or (agent_id = bot and no user_id)`."""
    match where:
        case And(items) | Or(items):
            items = tuple(item for item in items if item != And(()))
            parts = [format_filter(item, nested=nested or len(items) > 1) for item in items]
            joined = (" and " if isinstance(where, And) else " or ").join(parts)
            return f"({joined})" if nested and len(parts) > 1 else joined
        case Not(Condition(op=Op.PRESENT) as condition):
            return f"no {_format_field(condition)}"
        case Not(item):
            return f"not {format_filter(item, nested=True)}"
        case Condition(op=Op.PRESENT):
            return f"any {_format_field(where)}"
        case Condition(op=Op.IN, value=values):
            return f"{_format_field(where)} {'=' if len(values) == 1 else 'is one of'} {', '.join(map(str, values))}"
        case _:
            sign = {Op.GT: ">", Op.GTE: "≥", Op.LT: "<", Op.LTE: "≤"}.get(where.op, "contains")
            return f"{_format_field(where)} {sign} {where.value}"


def _format_field(condition: Condition) -> str:
    return f"metadata.{condition.name}" if condition.field is Field.METADATA else condition.field.value


def _dump_filter(where: Filter) -> list[Any]:
    match where:
        case And(items) | Or(items):
            return ["AND" if isinstance(where, And) else "OR", *map(_dump_filter, items)]
        case Not(item):
            return ["NOT", _dump_filter(item)]
        case _:
            values = where.value if where.op is Op.IN else [where.value]
            spelled = (value.isoformat() if isinstance(value, date) else value for value in values)
            return [where.field.value, where.op.value, where.name, *spelled]


def _load_filter(stored: list[Any]) -> Filter:
    match stored:
        case ["AND" | "OR" as word, *items]:
            return (And if word == "AND" else Or)(tuple(map(_load_filter, items)))
        case ["NOT", item]:
            return Not(_load_filter(item))
    field = Field(stored[0])
    op = Op(stored[1])
    name, *values = stored[2:]
    if op is not Op.PRESENT and field in (*_TIMES, Field.EXPIRATION_DATE):
        values = [(datetime if field in _TIMES else date).fromisoformat(value) for value in values]
    return Condition(field, op, tuple(values) if op is Op.IN else values[0], name)
