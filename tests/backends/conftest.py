"""The contract runs on the local store and on both fakes.

To run it on a real Mem0 as well, name an empty project or server. Only what the tests add is deleted.

    CONTRACT_MEM0="mem0-server http://localhost:8888 KEY" pytest tests/backends/test_contract.py -k real
"""

import os
from contextlib import contextmanager

import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.local.store import LocalStore
from memadmin.backends.remote import writes
from memadmin.backends.remote.store import RemoteStore
from tests.backends.memories import PROJECT, client_of

REAL = os.environ.get("CONTRACT_MEM0", "").split()


@pytest.fixture(params=["local", "platform", "mem0_server", *(["real"] if REAL else [])])
def open_backend(request, db):
    """Opens one kind of backend on a scope. Every opening sees the same memories."""
    if request.param == "local":
        yield lambda scope: LocalStore([scope])
    elif request.param == "real":
        with _tidy(client_of(*REAL)) as client:
            yield lambda scope: RemoteStore(scope, client)
    else:
        fake = request.getfixturevalue(request.param)
        yield lambda scope: RemoteStore(scope, client_of(fake.kind, fake.url, fake.key))


@pytest.fixture
def backend(open_backend):
    return open_backend(Scope(PROJECT))


@contextmanager
def _tidy(client):
    if next(RemoteStore(Scope(PROJECT), client).walk(EVERYTHING), None):
        pytest.exit("CONTRACT_MEM0 must name a Mem0 that holds no memories.", returncode=1)
    receipts, add = [], client.add

    def add_and_note(*args):
        receipts.append(add(*args))
        return receipts[-1]

    client.add = add_and_note
    try:
        yield client
    finally:
        for key in (key for receipt in receipts for key in writes.wait_for_add(client, receipt).added):
            client.delete(key)
