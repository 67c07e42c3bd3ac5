"""Chooses the stored memories that the extractor is shown, so that it can say which of them a new fact replaces."""

from memadmin.backends.contract import Search
from memadmin.backends.filters import Condition, Field, Not, Op, all_of, build_expired_filter
from memadmin.backends.memory import Memory
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write.supersessions import build_peers_filter

MOST_RELATED = 10
RELATED_BYTES = 1_500  # For all of them, since a small model's context has little room.
_LONGEST_BYTES = 400  # A longer text has several facts, and would not be retired anyway.


def find_related(stores: Stores, draft: Memory, text: str) -> list[Memory]:
    """Return the current memories of the draft's person that are closest to a text, and no newer than the draft."""
    if not draft.subject:
        return []
    not_newer = Condition(Field.CREATED_AT, Op.LTE, draft.created_at)
    where = all_of(build_peers_filter(stores, draft), Not(build_expired_filter()), not_newer)
    related: list[Memory] = []
    room = RELATED_BYTES
    for hit in stores.get_backend(draft.project_id).search(where, Search(text, 2 * MOST_RELATED)).hits:
        size = len(hit.memory.wording.encode())
        if size <= min(room, _LONGEST_BYTES) and hooks.is_fit_for_prompt(stores, hit.memory):
            related.append(hit.memory)
            room -= size
    return related[:MOST_RELATED]
