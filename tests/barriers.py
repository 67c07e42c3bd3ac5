"""Forces a race: another connection commits at an exact point inside an act."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from django.db import OperationalError, connection


def elsewhere(act):
    """Run `act` to its end on another connection, as another process would. The test needs `transactional_db`."""

    def work():
        try:
            return act()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result(timeout=60)


def would_wait(act):
    """Run `act` on another connection to PostgreSQL, and return whether it met a lock that this thread has taken."""

    def impatiently():
        connection.cursor().execute("SET lock_timeout = '50ms'")
        try:
            act()
        except OperationalError as error:
            if error.__cause__.sqlstate != "55P03":
                raise
            return True
        return False

    return elsewhere(impatiently)


@contextmanager
def barrier(owner, name, rival, *, before=False, call=1):
    """Stop this thread just after (or `before`) its `call`-th call of `owner.name`, until `rival` has committed.

    Calls inside a transaction are not counted, since no rival can commit there. The block fails if the barrier is
    never reached, so a test cannot pass because the code has moved. It yields an object with the rival's `result`.
    """
    original, thread = getattr(owner, name), threading.current_thread()
    race = SimpleNamespace(calls=0, result=None)

    def stopping(*args, **kwargs):
        counted = threading.current_thread() is thread and not connection.in_atomic_block
        race.calls += counted
        is_due = counted and race.calls == call
        if is_due and before:
            race.result = elsewhere(rival)
        answer = original(*args, **kwargs)
        if is_due and not before:
            race.result = elsewhere(rival)
        return answer

    with mock.patch.object(owner, name, stopping):
        yield race
    assert race.calls >= call, f"The barrier at {name} was never reached."
