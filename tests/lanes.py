"""A pytest plug-in that chooses which tests run, and in how many processes.

    pytest                    the fast lane, on every core
    pytest --slow             both lanes; add `-m slow` for the slow lane alone
    pytest tests/test_x.py    every test in the file, slow or not, in one process
    pytest --slow -m sql      what CI runs again on PostgreSQL, with TEST_DATABASE_URL set

pyproject.toml describes each marker. A file sets one with `pytestmark`, and a folder with `pytest_itemcollected` in its
conftest.py. Others are added here, so that nobody has to remember them.
"""

from pathlib import Path

import pytest

from tests import databases
from tests.live import Installation

BACKENDS = ("local", "platform", "mem0_server")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """Use one process for named tests and on PostgreSQL, and otherwise leave it to pytest-xdist.

    A worker takes longer to start than most files take to run. On PostgreSQL an erasure waits for every older
    transaction on the server, and so would wait for the other workers' tests.
    """
    return 0 if config.getoption("file_or_dir") or databases.SERVER else None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Leave out the other database's tests, and the slow ones unless they were asked for or are all that was."""
    for item in items:
        add_implied_markers(item)
    for item in repeated_backend_cases(items):
        item.add_marker("slow")
    for item in first_database_tests(items):
        item.add_marker("sql")
    yield  # pytest applies -k and -m here.
    other_database = "sqlite" if databases.SERVER else "postgresql"
    deselect(config, items, lambda item: has_marker(item, other_database))
    if not config.getoption("slow") and not all(has_marker(item, "slow") for item in items):
        named = named_paths(config)
        deselect(config, items, lambda item: has_marker(item, "slow") and item.path.resolve() not in named)


@pytest.fixture(autouse=True)
def _no_processes_in_the_fast_lane(request, monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail("This test starts memadmin in a process of its own. Mark it with `@pytest.mark.slow`.")

    if not has_marker(request.node, "slow"):
        monkeypatch.setattr(Installation, "__init__", refuse)


def add_implied_markers(item):
    """Add `slow` and `sql` where they follow from a test's other markers and its fixtures."""
    if "model" in item.fixturenames and "model" not in parameters(item):
        item.add_marker("slow")
    is_client_or_sweep = has_marker(item, "client") or has_marker(item, "sweep")
    uses_processes_or_vectors = has_marker(item, "slow") and not is_client_or_sweep
    if uses_processes_or_vectors or is_transactional(item) or has_marker(item, "postgresql"):
        item.add_marker("sql")
    if is_client_or_sweep:
        item.add_marker("slow")


def repeated_backend_cases(items):
    """Return the cases that repeat a test on a further backend. The first of `BACKENDS` that it runs on stays.

    Only tests with a tenant count. Those of the backends themselves, where they differ, have none.
    """
    seen, repeated = set(), []
    for backend in BACKENDS:
        cases = [item for item in items if backend in text_parameters(item) and "app" in item.fixturenames]
        repeated += [item for item in cases if item.function in seen]
        seen |= {item.function for item in cases}
    return repeated


def first_database_tests(items):
    """Return each file's first test that uses the database, so that every feature meets PostgreSQL at least once."""
    by_file = {}
    for item in items:
        uses_database = "db" in item.fixturenames or has_marker(item, "django_db")
        if uses_database and not (has_marker(item, "sqlite") or has_marker(item, "slow")):
            by_file.setdefault(item.path, item)
    return by_file.values()


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def text_parameters(item):
    return {value for value in parameters(item).values() if isinstance(value, str)}


def is_transactional(item):
    marked = any(marker.kwargs.get("transaction") for marker in item.iter_markers("django_db"))
    return marked or "transactional_db" in item.fixturenames


def has_marker(item, name):
    return item.get_closest_marker(name) is not None


def named_paths(config):
    return {Path(config.invocation_params.dir, arg.partition("::")[0]).resolve() for arg in config.args}


def deselect(config, items, is_unwanted):
    config.hook.pytest_deselected(items=[item for item in items if is_unwanted(item)])
    items[:] = [item for item in items if not is_unwanted(item)]
