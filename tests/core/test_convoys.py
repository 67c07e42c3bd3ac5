import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, transaction

from memadmin.core.convoys import Convoy
from memadmin.trail.models import Chain
from tests.core.convoys import together

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def groups():
    return []


@pytest.fixture
def convoy(groups):
    def write(names):
        groups.append(sorted(names))
        Chain.objects.bulk_create(Chain(name=name) for name in names)
        if "bad" in names:
            raise ValueError
        if "disk" in names:
            raise OperationalError

    return Convoy(write)


def join_all(convoy, *names, kind=lambda name: ""):
    results = together(convoy, *(lambda name=name: convoy.join(kind(name), name) for name in names))
    return [result and type(result) for result in results]


def stored():
    return sorted(Chain.objects.values_list("name", flat=True))


def test_those_who_wait_with_the_same_kind_share_a_transaction(convoy, groups):
    assert join_all(convoy, "a1", "b1", "a2", "a3", kind=lambda name: name[0]) == [None] * 4
    assert sorted(groups) == [["a1", "a2", "a3"], ["b1"]]
    assert stored() == ["a1", "a2", "a3", "b1"]


def test_one_items_fault_fails_it_alone(convoy):
    assert join_all(convoy, "a", "bad", "c") == [None, ValueError, None]
    assert stored() == ["a", "c"]


def test_the_databases_fault_fails_all_at_once_and_the_next_goes_through(convoy, groups):
    assert join_all(convoy, "a", "disk") == [OperationalError] * 2
    convoy.join("", "next")
    assert (groups, stored()) == ([["a", "disk"], ["next"]], ["next"])


def test_an_item_joined_inside_a_transaction_falls_with_it(convoy, groups):
    with transaction.atomic():
        convoy.join("", "a")
        transaction.set_rollback(True)
    assert (groups, stored()) == ([["a"]], [])


def test_those_behind_a_write_that_found_the_database_busy_do_not_wait_again(groups):
    busy = OperationalError()
    busy.sqlite_errorname = "SQLITE_BUSY"

    def write(names):
        groups.append(names)
        behind.append(pool.submit(convoy.join, "", "b"))
        while not convoy._waiting:
            time.sleep(0.005)
        raise busy

    convoy, behind = Convoy(write), []
    with ThreadPoolExecutor() as pool, pytest.raises(OperationalError):
        convoy.join("", "a")
    assert (groups, behind[0].exception()) == ([["a"]], busy)
