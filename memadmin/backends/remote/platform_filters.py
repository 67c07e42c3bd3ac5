"""Writes lookups and hints in Mem0 Platform's filter grammar, using only forms that Mem0 documents."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from memadmin.backends.filters import CURRENT, NOT_MERGED, Condition, Field, Op
from memadmin.backends.remote import wire
from memadmin.backends.remote.pushdown import Hints, Lookup
from memadmin.backends.remote.wire import Body
from memadmin.core.times import to_iso

OWNER_FIELDS = ("user_id", "agent_id", "app_id", "run_id")
# Mem0 refuses a filter that has only wildcards. One literal id beside them, which need not exist, satisfies it.
ANY_OWNER: Body = {"OR": [{"app_id": "memadmin-any-owner"}, *({name: "*"} for name in OWNER_FIELDS)]}


def has_owner(lookup: Lookup) -> bool:
    return bool(_build_id_clauses(lookup))


def match_owners(owners: Iterable[tuple[str, str]]) -> Body:
    """Return a clause for the memories that have any of these ids. Each id comes after the name of its field."""
    names: dict[str, set[str]] = defaultdict(set)
    for field, name in owners:
        names[field].add(name)
    return {"OR": [{field: {"in": sorted(values)}} for field, values in names.items()]}


def build_query(lookups: list[Lookup], hints: Hints, owners: Body, *, listing: bool) -> Body:
    """Return the part of a request that selects memories. `owners` stands in for a lookup that names none."""
    alternatives = []
    for lookup in lookups:
        metadata_clauses = [{"metadata": {name: lookup[name]}} for name in (wire.SUBJECT, wire.ID) if name in lookup]
        alternatives.append(_join_clauses("AND", (_build_id_clauses(lookup) or [owners]) + metadata_clauses))
    clauses = [_join_clauses("OR", alternatives)]
    hint_clauses = (_build_hint_clause(hint, listing) for hint in hints if isinstance(hint, Condition))
    clauses.extend(filter(None, hint_clauses))
    query = {"filters": _join_clauses("AND", clauses), "show_expired": True}
    # Lists and searches do not give a memory's state, so only Mem0 can filter by it.
    if CURRENT in hints:
        query["latest_only"] = True
    elif NOT_MERGED not in hints:
        query["include_merged"] = True
    return query


def _build_id_clauses(lookup: Lookup) -> list[Body]:
    return [{name: lookup[name]} for name in OWNER_FIELDS if lookup.get(name, "*") != "*"]


def _build_hint_clause(hint: Condition, listing: bool) -> Body | None:
    match hint:
        case Condition(Field.CREATED_AT, Op.LTE, moment) if moment.year < 9999:
            return {"created_at": {"lte": to_iso(moment + timedelta(seconds=1))}}
        case Condition(Field.CREATED_AT, Op.GTE, moment):
            return {"created_at": {"gte": to_iso(moment.replace(microsecond=0))}}
        case Condition(Field.TEXT, Op.CONTAINS | Op.ICONTAINS, text) if listing:  # A search answers 500.
            return {"keywords": {hint.op.value: text}}
        case Condition(Field.METADATA, Op.IN, [str(text), *others], name) if text != "*":
            return {"metadata": {name: text}} if all(other == text for other in others) else None
    return None


def _join_clauses(operator: str, clauses: list[Body]) -> Body:
    """Return the clauses in an object of their own, since Mem0 drops an OR that stands beside an AND."""
    return clauses[0] if len(clauses) == 1 else {operator: clauses}
