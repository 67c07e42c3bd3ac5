import gc
import io
import os
import sys
from unittest import mock

import hypothesis
import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.core.cache import cache
from django.core.management import call_command
from django.db.models import QuerySet
from django.db.models.signals import post_migrate
from django.test import Client

from memadmin.agents.usage import activity
from memadmin.backends.inference import catalogue, choices
from memadmin.backends.inference.downloads import download_model
from memadmin.backends.local.approximate_index import sqlite
from memadmin.backends.remote import writes
from memadmin.core import outbound
from memadmin.core.access import COMMAND
from memadmin.core.db import locking
from memadmin.core.db.timeouts import Timeouts, use_timeouts
from memadmin.memories.traces import recorder
from memadmin.tenants import connections
from tests.factories import StaffFactory, TenantFactory
from tests.fakes import FakePlatform, FakeServer
from tests.fakes.receiver import FakeReceiver

pytest_plugins = ["tests.lanes"]

# No result may depend on how busy the machine is.
_untimed = hypothesis.settings(deadline=None, database=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.register_profile("seeded", _untimed, derandomize=True, max_examples=60)
hypothesis.settings.register_profile("thorough", _untimed, derandomize=False, max_examples=1200)
hypothesis.settings.load_profile("seeded")


def lacking(what):
    """Skip a test that this machine cannot run. CI must run them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {what}.")


def pytest_configure():
    gc.set_threshold(200_000)
    # Nothing reads Django's permissions or content types, and each transactional test would end by making them anew.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    post_migrate.disconnect(create_contenttypes)


def pytest_collection_finish():
    """Spare the garbage collector its walks over every imported module."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _fresh_cache():
    cache.clear()
    outbound._limiters.clear()  # A new fake may get the port of one that has just timed out.
    activity.buffer.drain()
    recorder.buffer.drain()
    sqlite.clear_cache()
    choices.forget_choice()


@pytest.fixture(autouse=True, scope="session")
def _row_locks_need_a_transaction():
    """PostgreSQL refuses a row lock outside a transaction. SQLite, and a test's own transaction, would hide that."""
    select_for_update = QuerySet.select_for_update

    def checked(rows, *args, **kwargs):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("memadmin.")
        assert locking._state.current or not is_ours, "Lock rows inside `locked`."
        return select_for_update(rows, *args, **kwargs)

    with mock.patch.object(QuerySet, "select_for_update", checked):
        yield


@pytest.fixture
def model(settings):
    """Search by meaning, with the small English model."""
    settings.EMBEDDING_MODEL = require_model(catalogue.ENGLISH)


@pytest.fixture
def multilingual(model, settings):
    """Search by meaning, with the model that a new installation gets."""
    settings.EMBEDDING_MODEL = require_model(catalogue.MULTILINGUAL)


def require_model(name):
    if not download_model(name):
        lacking(f"the model {name}, which could not be downloaded")
    return name


@pytest.fixture
def app(db):
    return TenantFactory(path="acme/bot/web")


@pytest.fixture
def other_app(db):
    return TenantFactory(path="acme/bot/kiosk")


@pytest.fixture
def project(app):
    return app.project


@pytest.fixture
def other_project(db):
    return TenantFactory(path="rival/bot")


@pytest.fixture
def run(db):
    """Run a command, and return its standard output. `run.stderr` holds the rest."""

    def run(*args):
        out, err = io.StringIO(), io.StringIO()
        try:
            call_command(*map(str, args), stdout=out, stderr=err)
        finally:
            run.stderr = err.getvalue()
        return out.getvalue()

    return run


@pytest.fixture
def sign_in(db):
    """`sign_in("support", app)` is a client signed in as new staff; with no arguments, as an operator."""

    def sign_in(role="operator", tenant=None, **fields):
        client = Client()
        client.staff = StaffFactory(role=role, tenant=tenant, **fields)
        client.force_login(client.staff)
        return client

    return sign_in


@pytest.fixture
def support(sign_in, project):
    return sign_in("support", project)


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(outbound, "BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(writes, "POLL_SECONDS", 0.005)


@pytest.fixture
def platform(short_pauses):
    with FakePlatform() as fake:
        yield fake


@pytest.fixture
def mem0_server(short_pauses):
    with FakeServer() as fake:
        yield fake


@pytest.fixture(params=["platform", "mem0_server"])
def mem0(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def connect(db):
    """`connect(project, fake)` makes a fake of Mem0 the project's backend, and returns the connection."""

    def connect(project, fake, *, direct=False):
        wanted = connections.ConnectionSettings(fake.kind, fake.url, fake.key, direct=direct, trusted=True)
        connection, account = connections.verify_connection(COMMAND, project, wanted)
        connections.save_connection(COMMAND, project, connection, account)
        fake.requests.clear()
        return connection

    return connect


@pytest.fixture(scope="session", autouse=True)
def _patient_connection():
    """A test runs inside a transaction, which is idle for as long as the test does something else."""
    with use_timeouts(Timeouts(idle_transaction=None)):
        yield


@pytest.fixture
def receiver(settings):
    settings.PRIVATE_HOSTS = ["127.0.0.1"]
    with FakeReceiver() as fake:
        yield fake
