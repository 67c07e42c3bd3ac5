import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import DatabaseError, connection

from memadmin.core.db.locks import exclusive_lock
from memadmin.core.db.sql import fetch_rows
from memadmin.core.db.timeouts import Timeouts, use_timeouts, without_timeouts
from memadmin.core.outages import detect_outage
from tests.live import wait_for

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]

SHOW = "SELECT current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"


@pytest.fixture
def other():
    with closing(connection.copy()) as copy:
        yield copy


def run(database, sql):
    with database.cursor() as cursor:
        return cursor.execute(sql).fetchone()


def get_outage(database, sql):
    with pytest.raises(DatabaseError) as caught:
        run(database, sql)
    return detect_outage(caught.value).code


def test_maintenance_lifts_the_timeouts_only_for_its_block_even_across_connections():
    with use_timeouts(Timeouts()):
        with without_timeouts():
            assert fetch_rows(SHOW, []) == [("0", "0")]
            connection.close()
            assert fetch_rows(SHOW, []) == [("0", "0")]
        assert fetch_rows(SHOW, []) == [("30s", "10s")]


def test_a_frozen_transaction_loses_its_locks_to_those_who_wait(other):
    other.set_timeouts(Timeouts(idle_transaction=0.2))
    other.set_autocommit(False)
    run(other, "SELECT pg_advisory_xact_lock(1)")
    run(connection, "SELECT pg_advisory_xact_lock(1)")
    assert get_outage(other, "SELECT 1") in ("database_busy", "database_down")


def test_a_wait_for_a_lock_ends_as_a_busy_database(other):
    run(other, "SELECT pg_advisory_lock(1)")
    with use_timeouts(Timeouts(lock=0.01)):
        assert get_outage(connection, "SELECT pg_advisory_xact_lock(1)") == "database_busy"


def test_a_named_lock_is_waited_for_past_the_timeout():
    is_taken = threading.Event()

    def take():
        with closing(connection), use_timeouts(Timeouts(lock=0.001)), exclusive_lock("work"):
            is_taken.set()

    with ThreadPoolExecutor() as pool:
        with exclusive_lock("work"):
            waiter = pool.submit(take)
            assert not is_taken.wait(0.2)
        waiter.result()


def test_a_server_that_stops_answering_is_an_outage_and_the_next_request_reconnects(other):
    other.ensure_connection()
    other.connection.answer_seconds = 0.05
    assert get_outage(other, "SELECT pg_sleep(1)") == "database_down"
    other.close_if_unusable_or_obsolete()
    assert run(other, "SELECT 1") == (1,)


def test_a_fetch_that_hangs_is_an_outage_too(other):
    other.set_autocommit(False)  # Otherwise the server makes every row when the cursor is declared.
    cursor = other.chunked_cursor()
    cursor.execute("SELECT pg_sleep(1)")
    other.set_timeouts(Timeouts(answer=0.05))
    with pytest.raises(DatabaseError) as caught:
        cursor.fetchmany(1)
    cursor.close()
    assert detect_outage(caught.value).code == "database_down"


def test_a_server_that_accepts_and_never_answers_is_an_outage(other):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        other.settings_dict |= {"HOST": "127.0.0.1", "PORT": silent.getsockname()[1]}
        other.set_timeouts(Timeouts(answer=1))
        assert get_outage(other, "SELECT 1") == "database_down"


def test_the_health_check_sends_nothing_and_still_finds_a_closed_connection(other):
    [pid] = run(other, "SELECT pg_backend_pid()")
    assert other.is_usable()
    assert fetch_rows("SELECT query FROM pg_stat_activity WHERE pid = %s", [pid]) == [("SELECT pg_backend_pid()",)]
    fetch_rows("SELECT pg_terminate_backend(%s)", [pid])
    wait_for(lambda: not other.connection.is_quiet, "the server to hang up")
    other.close_if_unusable_or_obsolete()
    assert run(other, "SELECT pg_backend_pid()") != (pid,)
