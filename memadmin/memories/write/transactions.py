"""Makes an act of several steps one transaction, where its backend allows that."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from django.db import transaction

from memadmin.backends.memory import Memory
from memadmin.memories.stores import Stores


def is_local(stores: Stores, memories: Iterable[Memory]) -> bool:
    return not any(stores.projects[memory.project_id].remote for memory in memories)


def atomic_if_local(stores: Stores, memories: Iterable[Memory]) -> AbstractContextManager[None]:
    """Return a transaction if the local store has all of these memories. None may stay open while Mem0 is called."""
    return transaction.atomic() if is_local(stores, memories) else nullcontext()
