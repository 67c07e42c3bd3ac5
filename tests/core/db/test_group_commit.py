import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, transaction

from memadmin.core.db.group_commit import GroupCommit
from memadmin.core.db.locking import locked
from memadmin.trail.models import Chain
from tests.core.group_commit import together

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def groups():
    return []


@pytest.fixture
def group_commit(groups):
    @locked()
    def write(names):
        groups.append(sorted(names))
        Chain.objects.bulk_create(Chain(name=name) for name in names)
        if "bad" in names:
            raise ValueError
        if "disk" in names:
            raise OperationalError

    return GroupCommit(write)


def submit_all(group_commit, *names, kind=lambda name: ""):
    results = together(group_commit, *(lambda name=name: group_commit.submit(kind(name), name) for name in names))
    return [result and type(result) for result in results]


def stored():
    return sorted(Chain.objects.values_list("name", flat=True))


def test_those_who_wait_with_the_same_kind_share_a_transaction(group_commit, groups):
    assert submit_all(group_commit, "a1", "b1", "a2", "a3", kind=lambda name: name[0]) == [None] * 4
    assert sorted(groups) == [["a1", "a2", "a3"], ["b1"]]
    assert stored() == ["a1", "a2", "a3", "b1"]


def test_one_items_fault_fails_it_alone(group_commit):
    assert submit_all(group_commit, "a", "bad", "c") == [None, ValueError, None]
    assert stored() == ["a", "c"]


def test_the_databases_fault_fails_all_at_once_and_the_next_goes_through(group_commit, groups):
    assert submit_all(group_commit, "a", "disk") == [OperationalError] * 2
    group_commit.submit("", "next")
    assert (groups, stored()) == ([["a", "disk"], ["next"]], ["next"])


def test_an_item_submitted_inside_a_transaction_falls_with_it(group_commit, groups):
    with transaction.atomic():
        group_commit.submit("", "a")
        transaction.set_rollback(True)
    assert (groups, stored()) == ([["a"]], [])


def test_those_behind_a_write_that_found_the_database_busy_do_not_wait_again(groups):
    busy = OperationalError()
    busy.sqlite_errorname = "SQLITE_BUSY"

    def write(names):
        groups.append(names)
        behind.append(pool.submit(group_commit.submit, "", "b"))
        while not group_commit._waiting:
            time.sleep(0.005)
        raise busy

    group_commit, behind = GroupCommit(write), []
    with ThreadPoolExecutor() as pool, pytest.raises(OperationalError):
        group_commit.submit("", "a")
    assert (groups, behind[0].exception()) == ([["a"]], busy)
