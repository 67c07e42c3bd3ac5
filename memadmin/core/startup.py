"""Keeps the garbage collector away from the modules that a process loads as it starts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exempt_from_gc() -> Iterator[None]:
    """Never collect what the block loads. Scanning it would slow the start, and stall a request now and then."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
