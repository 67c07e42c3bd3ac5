"""The approximate index on PostgreSQL. Both expressions are spelled as in the indexes of the migration `sketches`."""

import re
from collections.abc import Iterable, Sequence
from typing import cast

from django.db import connection
from django.db.models import BooleanField, F, FloatField, Func, QuerySet, Value
from django.db.models.expressions import RawSQL

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or
from memadmin.backends.local.approximate_index.quantization import OWNER_FIELDS, SIGN_BITS, hash_owner
from memadmin.backends.local.models import StoredMemory
from memadmin.core.db.sql import fetch_rows

SketchRow = tuple[int, int, bytes | None, str]  # A sketch's id, project, signs and tokens.

_MOST_NEIGHBOURS = 1000  # pgvector's limit for `ef_search`.
_MOST_OWNERS = 100  # A longer list costs more to look up than it saves.
_OWNER_LEXEMES = ", ".join(f"'{n}' || substr(encode(owners, 'hex'), {8 * n + 1}, 8)" for n in range(len(OWNER_FIELDS)))
# With the limit inside, the planner would walk the table in the hope of early matches.
_BY_TOKENS_SQL = f"""
    WITH matching AS MATERIALIZED (
        SELECT id, project_id, signs, tokens FROM local_sketch
        WHERE array_to_tsvector(string_to_array(tokens, ' ') || ARRAY[{_OWNER_LEXEMES}]) @@ %s::tsquery
        AND {{owned}}
    ) SELECT * FROM matching LIMIT %s"""


class _Distance(Func):
    template = f"(('x' || encode(%(expressions)s::bit({SIGN_BITS}))"
    arg_joiner = f", 'hex'))::bit({SIGN_BITS}) <~> "
    output_field = FloatField()


def find_by_tokens(choices: Sequence[list[list[str]]], where: Filter, hint: Filter, limit: int) -> list[SketchRow]:
    """Return the sketches whose owners may match, and that have a token from every lookup of any one choice.

    The index is asked for the owners in `hint`, which `where` implies. It affects the speed, and never the answer.
    """
    words = _join_any([_join_all(map(_join_any, lookups)) for lookups in choices])
    query = _join_all([words, _build_owner_query(hint)])
    return fetch_rows(_BY_TOKENS_SQL.format(owned=_build_owner_sql(where)), [query, limit])


def find_nearest(rows: QuerySet[StoredMemory], where: Filter, signs: bytes, size: int) -> list[SketchRow]:
    """Return the sketches of the rows that are closest to the signs. Each of the rows must meet `where`."""
    distance = _Distance(F("sketch__signs"), Value(f"x{signs.hex()}"))
    owned = RawSQL(_build_owner_sql(where), [], BooleanField())  # Spares a look at the rows of other owners' sketches.
    columns = ("sketch", "project_id", "sketch__signs", "sketch__tokens")
    sketches = rows.filter(owned, sketch__isnull=False).values_list(*columns)
    with connection.cursor() as cursor:
        cursor.execute(f"SET hnsw.ef_search = {min(size, _MOST_NEIGHBOURS)}; SET hnsw.iterative_scan = relaxed_order")
    near = list(sketches.order_by(distance)[:size])
    # The index gives up on a scope that is a small part of the table. Adding 0 makes it an exact scan of that scope.
    return cast(list[SketchRow], near if len(near) == size else list(sketches.order_by(distance + 0.0)[:size]))


def _build_owner_sql(where: Filter) -> str:
    """Return the owner query as SQL that uses no index. `coalesce` keeps it out of the planner's estimates."""
    tests = re.sub(r"(\d)(\w{8})", r"substr(owners, 4 * \1 + 1, 4) = decode('\2', 'hex')", _build_owner_query(where))
    return f"coalesce({tests.replace('&', 'AND').replace('|', 'OR') or 'true'}, false)"


def _build_owner_query(where: Filter) -> str:
    """Return a text query that every match's sketch meets, and perhaps others. It is empty if it excludes none."""
    match where:
        case And(items):
            return _join_all(map(_build_owner_query, items))
        case Or(items):
            return _join_any([*map(_build_owner_query, items)])
        case Condition(field, Op.IN, values) if field in OWNER_FIELDS and len(values) <= _MOST_OWNERS:
            return _join_any([_make_lexeme(field, value) for value in values])
        case Not(Condition(field, Op.PRESENT)) if field in OWNER_FIELDS:
            return _make_lexeme(field, "")
    return ""


def _make_lexeme(field: Field, value: str) -> str:
    return f"{OWNER_FIELDS.index(field)}{hash_owner(value).to_bytes(4, 'little').hex()}"


def _join_all(queries: Iterable[str]) -> str:
    return " & ".join(filter(None, queries))


def _join_any(queries: Sequence[str]) -> str:
    return f"({' | '.join(queries)})" if queries and all(queries) else ""
