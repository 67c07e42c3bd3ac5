"""Keeps the garbage collector away from the modules that a process loads as it starts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_good() -> Iterator[None]:
    """Never collect what the block loads. Scanning it would slow the start, and stall a request now and then."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
