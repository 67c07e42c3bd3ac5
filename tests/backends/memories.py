"""Makes memories, and writes and reads them through the `Backend` contract."""

from django.db import transaction

from memadmin.backends.contract import Add, Search
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.serialization import from_row
from memadmin.core.secrets import encrypt
from memadmin.tenants.models import Connection

PROJECT = 1


def make(text="Likes tea", *, project=PROJECT, **row):
    return from_row(project, {"memory": text, "user_id": "alice", "created_at": "2025-03-14T09:30:00Z"} | row)


def client_of(kind, url, key):
    return Connection(
        project_id=PROJECT, kind=Connection.Kind(kind), url=url, encrypted_key=encrypt(key), trusted=True
    ).client()


def write(backend, *changes):
    staged = backend.stage(changes)
    with transaction.atomic():
        return list(staged())


def put(backend, *memories):
    """Store memories, or texts, and return them as stored."""
    changes = (Add(make(each) if isinstance(each, str) else each) for each in memories)
    return [outcome.memory for outcome in write(backend, *changes)]


def listed(backend, where=EVERYTHING):
    return {memory.text for memory in backend.page(where, limit=1000).memories}


def found(backend, text, where=EVERYTHING, *, limit=10, **options):
    return [hit.memory.text for hit in backend.search(where, Search(text, limit, **options)).hits]
