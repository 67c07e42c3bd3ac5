"""Supersedes what a new memory clearly outdates, and queues as a conflict what may not be retired unasked."""

import logging
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import lru_cache

import numpy as np
from django.utils import timezone

from memadmin.backends.filters import Condition, Field, Op, all_of, any_of
from memadmin.backends.inference import registry
from memadmin.backends.inference.embedders import LocalEmbedder
from memadmin.backends.inference.vectors import normalize
from memadmin.backends.memory import Memory
from memadmin.core.errors import Problem
from memadmin.insights.detectors import changes
from memadmin.insights.detectors.changes import Evidence, Reading
from memadmin.insights.review import detection
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import guards, supersessions

logger = logging.getLogger(__name__)

MOST_COMPARED = 100  # Of the person's memories that have a telling word.
_MOST_HINTS = 40
_BACKDATED = timedelta(minutes=1)
_PLACES = ("Toronto", "Munich", "Osaka", "Mexico", "Warsaw", "Ohio", "Cairo", "Leicester", "Brisbane")
_OTHER_NAMES = ("Gmail", "Premium", "Marketing", "Android", "Dropbox", "Vodafone", "Python", "Tuesday", "Excel")
_PLACE_MARGIN = -0.02


def retire_outdated(stores: Stores, added: Sequence[tuple[Memory, Sequence[Memory] | None]]) -> None:
    """The adds are stored, so a failure here is not theirs. The review queue then finds the pair as a conflict."""
    positions = {memory.handle: position for position, (memory, _) in enumerate(added)}
    for memory, proposed in added:
        try:
            pairs = _find_pairs(stores, memory, positions) if proposed is None else [(old, memory) for old in proposed]
            for older, newer in pairs:
                _retire(stores, older, newer)
        except Problem as problem:
            logger.warning("What memory %s outdates was left as it is (%s).", memory.handle, problem.code)


def may_outdate(older: Memory, newer: Memory) -> bool:
    return bool(changes.weigh_change(Reading(older.wording), Reading(newer.wording)))


def _find_pairs(stores: Stores, added: Memory, positions: dict[str, int]) -> Iterator[tuple[Memory, Memory]]:
    """Yield each older memory with the newer that clearly outdates it. A backdated add may be the older one."""
    if not added.subject or added.namespace:
        return
    reading = Reading(added.wording)
    is_backdated = added.created_at < timezone.now() - _BACKDATED
    hints = sorted(reading.list_hints())[:_MOST_HINTS] if reading.tells_of_change or is_backdated else []
    if not hints:
        return
    has_hint = any_of(*(Condition(Field.TEXT, Op.ICONTAINS, hint) for hint in hints))
    where = all_of(supersessions.build_peers_filter(stores, added), has_hint)
    retired = set()
    for other in stores.narrow_to_project(added.project_id).page(where, limit=MOST_COMPARED).memories[::-1]:
        # One call's messages may share their time.
        older, newer = sorted((other, added), key=lambda one: (one.created_at, positions.get(one.handle, -1)))
        if older.handle == newer.handle or older.handle in retired:
            continue
        old, new = (reading if one is added else Reading(one.wording) for one in (older, newer))
        if changes.weigh_change(old, new, older_year=older.created_at.year) is Evidence.CLEAR and _names_places(new):
            retired.add(older.handle)
            yield older, newer


def _names_places(reading: Reading) -> bool:
    """Return whether each new home is a place, as far as the model knows. One also moves to a bank, or to a tool."""
    names = [value.value for value in reading.values if value.slot == changes.HOME and value.value.isascii()]
    embedder = registry.get_embedder() if names else None
    if not isinstance(embedder, LocalEmbedder):
        return True
    return bool((_embed_moves(embedder, names) @ _find_place_direction(embedder) > _PLACE_MARGIN).all())


@lru_cache(maxsize=1)
def _find_place_direction(embedder: LocalEmbedder) -> np.ndarray:
    places, others = (normalize(_embed_moves(embedder, names).mean(axis=0)) for names in (_PLACES, _OTHER_NAMES))
    return places - others


def _embed_moves(embedder: LocalEmbedder, names: Sequence[str]) -> np.ndarray:
    return embedder.calibration.standardize(embedder.embed([f"Moved to {name.title()}" for name in names]))


def _retire(stores: Stores, older: Memory, newer: Memory) -> None:
    if older.handle == newer.handle or older.expired:
        return
    last_day = newer.expiration_date
    outlasts = last_day is not None and (older.expiration_date is None or older.expiration_date > last_day)
    if outlasts or not Reading(older.wording).is_one_fact or guards.find_protected([older]):
        detection.raise_conflict(stores, older, newer)
    else:
        supersessions.supersede(stores, older, newer, unasked=True)


hooks.ADD_HOOKS.append(retire_outdated)
hooks.OUTDATING_HOOKS.append(may_outdate)
hooks.CONFLICT_HOOKS.append(detection.raise_conflict)
