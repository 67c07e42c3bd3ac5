from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import OperationalError, connection, transaction

from memadmin.core.db.locking import EVERYTHING, LockNotTaken, locked, name_lock, require_locked, write_last
from memadmin.trail.models import Chain
from tests.barriers import would_wait

ORG, PROJECT, WEB, KIOSK = ("acme",), ("acme", "bot"), ("acme", "bot", "web"), ("acme", "bot", "kiosk")


def take(*paths):
    with locked(*paths):
        pass


@pytest.mark.django_db(transaction=True)
def test_transactions_with_one_lock_take_turns_so_that_one_may_check_and_then_act():
    def count_on(number):
        try:
            with locked([WEB, PROJECT, EVERYTHING][number % 3]):
                Chain.objects.filter(name="c").update(length=Chain.objects.get(name="c").length + 1)
                if number % 2:
                    transaction.set_rollback(True)
        finally:
            connection.close()

    Chain.objects.create(name="c")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_on, range(40)))
    assert Chain.objects.get(name="c").length == 20


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("taken", "waiting", "free"),
    [
        (WEB, [WEB, ("Acme", "bot", "WEB"), PROJECT, ORG, EVERYTHING], [KIOSK, (*PROJECT, ""), ("rival",)]),
        (PROJECT, [WEB, KIOSK, ORG], [("acme", "shop"), ("rival", "bot", "web"), name_lock("acme", "bot")]),
        (EVERYTHING, [WEB, name_lock("staff")], []),
    ],
)
def test_a_lock_stops_only_its_own_branch_of_the_tree(taken, waiting, free):
    with locked(taken):
        assert [path for path in waiting + free if would_wait(lambda path=path: take(path))] == waiting


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_plain_transaction_waits_for_no_lock():
    def write():
        with transaction.atomic():
            Chain.objects.create(name="c")

    with locked(EVERYTHING):
        assert not would_wait(write)


@pytest.mark.django_db(transaction=True)
def test_transactions_that_name_the_same_locks_in_any_order_never_deadlock():
    def work(number):
        try:
            take(*[WEB, KIOSK, ("rival",)][:: 1 if number % 2 else -1])
        except OperationalError as error:
            return error
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert not any(pool.map(work, range(60)))


def test_a_guard_passes_under_its_own_lock_or_a_higher_one(db):
    with locked(PROJECT):
        require_locked(WEB, KIOSK, PROJECT)
        with pytest.raises(LockNotTaken):
            require_locked(ORG)
    with pytest.raises(LockNotTaken):
        require_locked(WEB)


def test_a_transaction_cannot_widen_its_locks(db):
    with locked(WEB):
        take(WEB)
        for path in (KIOSK, PROJECT):
            with pytest.raises(LockNotTaken):
                take(path)


def test_very_many_apps_lock_their_project(db):
    with locked(*((*PROJECT, str(number)) for number in range(5000))):
        require_locked(PROJECT)


def test_what_is_written_last_comes_once_and_without_what_was_rolled_back(db):
    written = []
    with locked(WEB):
        write_last(written.append, [1])
        with suppress(ValueError), locked():
            write_last(written.append, [2])
            raise ValueError
        with locked():
            write_last(written.append, [3])
            transaction.set_rollback(True)
        with locked(WEB):
            write_last(written.append, [4])
        assert written == []
    assert written == [[1, 4]]


def test_writers_run_by_rank_whichever_was_named_first(db):
    written = []
    with locked():
        write_last(lambda items: written.append("chain"), [1], rank=1)
        write_last(lambda items: written.append("counts"), [1])
    assert written == ["counts", "chain"]
