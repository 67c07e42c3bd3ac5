"""Finds the events that name a person or a memory, by the index that the migration `compact_mentions` made.

On PostgreSQL that is a GIN index. On SQLite it is an FTS5 index that a trigger fills, so a migration that
rebuilds the events' table must make the trigger again.
"""

import json
from collections.abc import Iterable

from django.db import connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

from memadmin.core.db.sql import fetch_rows
from memadmin.trail.format import CODE

_MENTIONING_SQL = {
    "postgresql": "SELECT id FROM trail_event WHERE (people::jsonb || memories::jsonb) ?| %s::text[]",
    # FTS5 ignores letter case, so the event itself has the last word.
    "sqlite": """SELECT event.id FROM json_each(%s) AS ref
        CROSS JOIN trail_mention_index(json_quote(ref.value)) AS entry
        CROSS JOIN trail_event AS event ON event.id = entry.rowid
        WHERE instr(event.people || event.memories, json_quote(ref.value))""",
}
_FIRST_HIDDEN_SQL = """SELECT min(seq) FROM trail_event, json_tree(json_array(json(people), json(memories))) AS ref
    WHERE chain_id = %s AND seq > %s AND seq <= %s AND ref.type = 'text' AND NOT EXISTS (
        SELECT 1 FROM trail_mention_index(json_quote(ref.atom)) AS entry WHERE entry.rowid = trail_event.id)"""


def match_mentions(refs: Iterable[str]) -> Q:
    """Return the condition that an event names any of these digests or handles."""
    codes = [ref for ref in refs if CODE.fullmatch(ref)]  # No event has anything else, and FTS5 would parse it.
    wanted = json.dumps(codes) if connection.vendor == "sqlite" else codes
    return Q(pk__in=RawSQL(_MENTIONING_SQL[connection.vendor], [wanted]))


def find_first_hidden(chain: str, *, after: int, until: int) -> int | None:
    """Return the place of the first event that the index has lost. PostgreSQL lets nobody edit an index."""
    if connection.vendor != "sqlite":
        return None
    [(seq,)] = fetch_rows(_FIRST_HIDDEN_SQL, [chain, after, until])
    return seq
