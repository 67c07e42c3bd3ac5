"""Mem0 Platform's filters, refused wherever Platform is documented or reported to refuse them."""

import operator

from tests.fakes.mem0 import has_id, moment
from tests.fakes.service import Reply

IDS = ("user_id", "agent_id", "app_id", "run_id")
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
BARE = "bare"
OPERATORS = {
    **dict.fromkeys(IDS, (BARE, "eq", "ne", "in")),
    **dict.fromkeys(("created_at", "updated_at", "expiration_date"), (BARE, "ne", "in", *RANGES)),
    "categories": ("in", "contains"),
    "metadata": (BARE, "eq", "ne", "contains"),
    "keywords": ("contains", "icontains"),
    "memory_ids": (BARE, "in"),
}


def refusal(message):
    return Reply(400, {"error": message})


def compile_filters(filters, *, searching=False):
    """A function that says whether a row matches."""
    if not (isinstance(filters, dict) and _names_an_entity(filters)):
        raise refusal("filters must name a user_id, agent_id, app_id or run_id. Wildcards and NOT do not count.")
    return _group(filters, searching)


def without_wildcards(filters):
    """Return the filters with each wildcard turned into an id that nobody has."""
    if isinstance(filters, list):
        return [without_wildcards(item) for item in filters]
    if isinstance(filters, dict):
        return {name: without_wildcards(value) for name, value in filters.items()}
    return "no-such-id" if filters == "*" else filters


def _names_an_entity(filters):
    stated = any(name in IDS and _is_literal(value) for name, value in filters.items())
    return stated or any(map(_names_an_entity, [*filters.get("AND", ()), *filters.get("OR", ())]))


def _is_literal(value):
    if isinstance(value, dict):
        return any(map(_is_literal, [value.get("eq"), *value.get("in", ())]))
    return value not in (None, "", "*")


def _group(filters, searching):
    tests = [_entry(name, value, searching) for name, value in filters.items() if name != "OR" or "AND" not in filters]
    return lambda row: all(test(row) for test in tests)


def _entry(name, value, searching):
    if name in ("AND", "OR", "NOT"):
        if not (isinstance(value, list) and value):
            raise refusal(f"{name} must be a list of filters.")
        tests, combine = [_group(item, searching) for item in value], all if name == "AND" else any
        return lambda row: combine(test(row) for test in tests) != (name == "NOT")
    if name == "keywords" and searching:
        raise Reply(500, {"error": "Internal server error"})
    conditions = [
        (key, op, wanted)
        for key, given in (value.items() if name == "metadata" else [(name, value)])
        for op, wanted in (given if isinstance(given, dict) else {BARE: given}).items()
    ]
    if any(op not in OPERATORS.get(name, ()) for _, op, _ in conditions):
        raise refusal(f"That filter on {name} is not supported.")
    return lambda row: all(_meets(row, name, *condition) for condition in conditions)


def _meets(row, name, key, op, wanted):
    if name == "memory_ids":
        return row["id"] in wanted
    if name == "keywords":
        return wanted in row["memory"] if op == "contains" else wanted.lower() in row["memory"].lower()
    if name == "categories":
        held = row["categories"] or ()
        return any(each in wanted if op == "in" else wanted.lower() in each.lower() for each in held)
    if op == "in":
        return any(_meets(row, name, key, BARE, each) for each in wanted)
    if op == "ne":
        return not _meets(row, name, key, BARE, wanted)
    if name in IDS:
        return has_id(row, name, wanted)
    if name == "metadata":
        held = (row["metadata"] or {}).get(key)
        return isinstance(held, str | list) and wanted in held if op == "contains" else held == wanted
    return bool(row[name]) and RANGES.get(op, operator.eq)(moment(row[name]), moment(wanted))
