"""Splits long work on memories or people into transactions that are short, and that each lock one app."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.tenants.permissions import InApp

T = TypeVar("T", bound=InApp)


def group_by_app(things: Iterable[T]) -> list[list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[thing.project_id, thing.app_id].append(thing)
    return list(groups.values())


def chunk_by_app(things: Iterable[T], size: int = limits.WRITE_CHUNK) -> Iterator[list[T]]:
    for group in group_by_app(things):
        yield from chunks(group, size)
