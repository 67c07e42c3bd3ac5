"""The approximate index on SQLite, which cannot index vectors: each process caches large projects' `Sketch` rows.

A sketch is never changed, and ids only grow, so catching up is one short query. A memory takes about 80 bytes.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np
from django.db import DatabaseError
from django.db.models import Max, QuerySet

from memadmin.backends.contract import Scope
from memadmin.backends.filters import And, Condition, Filter, Not, Op, Or, all_of
from memadmin.backends.local.approximate_index import quantization
from memadmin.backends.local.approximate_index.quantization import OWNER_FIELDS, hash_owner
from memadmin.backends.local.models import Sketch

_BLOCK_SIZE = 32_768  # Small enough to stay in the processor's cache.
PRUNE_SECONDS = 60
IDLE_SECONDS = 3600


@dataclass(frozen=True)
class _SketchBlock:
    """Each array has a column for each memory."""

    ids: np.ndarray
    owners: np.ndarray
    signs: np.ndarray

    def __add__(self, other: "_SketchBlock") -> "_SketchBlock":
        return _SketchBlock(*(np.concatenate([vars(self)[name], vars(other)[name]], axis=-1) for name in vars(self)))


@dataclass
class _ProjectCache:
    blocks: list[_SketchBlock]
    newest: int = 0
    used_at: float = 0


_projects: dict[int, _ProjectCache] = {}
_lock = threading.Lock()


def compare_signs(scopes: Sequence[Scope], where: Filter, signs: bytes | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids of the sketches that may match, and how many of each one's signs differ from `signs`."""
    ids = [np.zeros(0, np.int64)]
    differing = [np.zeros(0, np.uint16)]
    for scope, blocks in zip(scopes, _refresh_cache([scope.project_id for scope in scopes]), strict=True):
        wanted = where if scope.apps is None else all_of(where, scope.app_filter)
        for block in blocks:
            chosen = _may_match(block, wanted)
            if not chosen.any():
                continue
            counts = quantization.count_differing_signs(block.signs, signs)
            ids.append(block.ids if chosen.all() else block.ids[chosen])
            differing.append(counts if chosen.all() else counts[chosen])
    all_ids = np.concatenate(ids)
    order = np.argsort(all_ids, kind="stable") if len(scopes) > 1 else slice(None)
    return all_ids[order], np.concatenate(differing)[order]


def prune_cache() -> None:
    """Drop the sketches that have been deleted or erased since they were read, and the projects nobody searches."""
    for project_id, project in list(_projects.items()):
        rows = Sketch.objects.filter(project_id=project_id).values_list("pk", flat=True)
        with _lock:
            if time.monotonic() - project.used_at > IDLE_SECONDS:
                del _projects[project_id]
            elif rows.filter(pk__lte=project.newest).count() != sum(len(block.ids) for block in project.blocks):
                project.blocks = [_drop_deleted(block, rows) for block in project.blocks if len(block.ids)]


def prune_cache_forever() -> None:
    while True:
        time.sleep(PRUNE_SECONDS)
        with suppress(DatabaseError):  # It is tried again.
            prune_cache()


def clear_cache() -> None:
    _projects.clear()


def _drop_deleted(block: _SketchBlock, rows: "QuerySet[Sketch, int]") -> _SketchBlock:
    stored = rows.filter(pk__range=(int(block.ids[0]), int(block.ids[-1])))
    if stored.count() == len(block.ids):
        return block
    kept = np.isin(block.ids, list(stored))
    return _SketchBlock(block.ids[kept], block.owners[:, kept], block.signs[:, kept])


def _refresh_cache(project_ids: list[int]) -> list[list[_SketchBlock]]:
    with _lock:
        newest = Sketch.objects.aggregate(newest=Max("pk"))["newest"] or 0
        projects = {pk: _projects.setdefault(pk, _ProjectCache([])) for pk in project_ids}
        for project_id, project in projects.items():
            while project.newest < newest:
                _read_block(project_id, project, newest)
            project.used_at = time.monotonic()
        return [projects[pk].blocks for pk in project_ids]


def _read_block(project_id: int, project: _ProjectCache, newest: int) -> None:
    rows = Sketch.objects.filter(project_id=project_id, pk__gt=project.newest, pk__lte=newest).order_by("pk")
    sketches = list(rows.values_list("pk", "owners", "signs")[:_BLOCK_SIZE])
    project.newest = sketches[-1][0] if len(sketches) == _BLOCK_SIZE else newest
    if sketches:
        ids, owners, signs = zip(*sketches, strict=True)
        owner_columns = np.frombuffer(b"".join(owners), "<u4").reshape(-1, len(OWNER_FIELDS)).T.copy()
        block = _SketchBlock(np.array(ids), owner_columns, quantization.stack_signs(signs))
        # The list is replaced and not changed, since another thread may be reading it.
        has_room = project.blocks and len(project.blocks[-1].ids) + len(ids) <= _BLOCK_SIZE
        project.blocks = [*project.blocks[:-1], project.blocks[-1] + block] if has_room else [*project.blocks, block]


def _may_match(block: _SketchBlock, where: Filter) -> np.ndarray:
    """Return a mask that is true for every sketch whose memory matches, and perhaps for others."""
    match where:
        case And(items):
            return reduce(np.logical_and, (_may_match(block, item) for item in items), np.array(True))
        case Or(items):
            return reduce(np.logical_or, (_may_match(block, item) for item in items), np.array(False))
        case Condition(field, Op.IN, values) if field in OWNER_FIELDS:
            return np.isin(block.owners[OWNER_FIELDS.index(field)], np.array([*map(hash_owner, values)], np.uint32))
        case Not(Condition(field, Op.PRESENT)) if field in OWNER_FIELDS:
            return block.owners[OWNER_FIELDS.index(field)] == hash_owner("")
    return np.array(True)
