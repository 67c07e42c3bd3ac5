"""Splits long work into short transactions."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from memadmin.core import limits

T = TypeVar("T")


def chunks(items: Iterable[T], size: int = limits.CHUNK) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk
