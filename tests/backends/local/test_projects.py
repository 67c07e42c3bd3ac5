"""Unlike Mem0, the local store holds many projects."""

from memadmin.backends.contract import Count, Scope
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.local.store import LocalStore
from tests.backends.memories import PROJECT, found, listed, make, put

WEB = Scope(PROJECT, frozenset({"web"}))


def test_no_read_reaches_the_same_app_in_another_project(db):
    ours, rival = put(LocalStore([WEB, Scope(2)]), make("Our tea", app_id="web"), make("Tea", app_id="web", project=2))
    store = LocalStore([WEB])
    assert (store.get([ours.key, rival.key]), store.count(EVERYTHING)) == ([ours], Count(1))
    assert (listed(store), found(store, "tea")) == ({"Our tea"}, ["Our tea"])
    assert listed(LocalStore([])) == set()


def test_a_page_merges_whole_projects_with_single_apps(db):
    backend = LocalStore([WEB, Scope(2)])
    put(backend, *(make(f"{n}", project=1 + n % 2, app_id="web", created_at=f"202{n}-01-01") for n in range(6)))
    first = backend.page(EVERYTHING, limit=3, offset=1)
    rest = backend.page(EVERYTHING, limit=3, cursor=first.cursors[-1])
    assert ([memory.text for memory in first.memories + rest.memories], first.more, rest.more) == (
        [*"43210"],
        True,
        False,
    )
