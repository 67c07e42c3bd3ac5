import fcntl
import threading
from contextlib import closing
from pathlib import Path

import pytest
from django.db import OperationalError
from django.db.utils import ConnectionHandler

from memadmin.core.db.engines.sqlite import write_queue
from memadmin.core.db.engines.sqlite.write_queue import LockTimeout, ProcessLock, WriteQueue
from memadmin.core.db.timeouts import Timeouts
from memadmin.core.outages import detect_outage
from tests.live import wait_for


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "db")


def start_writer(queue, name, order):
    def write():
        queue.acquire(None)
        order.append(name)
        queue.release()

    waiting = len(queue._turns)
    thread = threading.Thread(target=write)
    thread.start()
    wait_for(lambda: len(queue._turns) > waiting, "the writer to queue")
    return thread


def is_locked(path):
    with Path(path).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_writers_of_another_process_all_go_before_the_next_chunk(file, monkeypatch):
    monkeypatch.setattr(write_queue, "SLICE_SECONDS", 600)
    worker, web = WriteQueue(ProcessLock(file)), WriteQueue(ProcessLock(file))  # Each opens the files for itself.
    order = []
    worker.acquire(None)
    threads = [start_writer(web, name, order) for name in "abc"]
    wait_for(lambda: is_locked(f"{file}-turnstile.lock"), "the first writer to reach the turnstile")
    worker.release()
    worker.acquire(None)
    assert order == ["a", "b", "c"]
    worker.release()
    for thread in threads:
        thread.join()


def test_a_process_with_more_to_write_gives_way_once_its_slice_is_over(file, monkeypatch):
    monkeypatch.setattr(write_queue, "SLICE_SECONDS", 0)
    worker, web = WriteQueue(ProcessLock(file)), WriteQueue(ProcessLock(file))
    order = []
    worker.acquire(None)
    threads = [start_writer(worker, "chunk", order), start_writer(web, "add", order)]
    wait_for(lambda: is_locked(f"{file}-turnstile.lock"), "the add to reach the turnstile")
    worker.release()
    for thread in threads:
        thread.join()
    assert order == ["add", "chunk"]


def test_a_writer_that_gives_up_leaves_the_queue_usable(file):
    worker, web = WriteQueue(ProcessLock(file)), WriteQueue(ProcessLock(file))
    worker.acquire(None)
    for queue in (worker, web):
        with pytest.raises(LockTimeout):
            queue.acquire(0)
    worker.release()
    web.acquire(0)
    assert is_locked(f"{file}-writer.lock")


def test_writers_give_up_early_while_the_web_server_is_short_of_threads(file, monkeypatch):
    monkeypatch.setattr(write_queue, "CROWDED_SECONDS", 0)
    monkeypatch.setattr(write_queue.is_crowded, "is_set", lambda: True)
    WriteQueue(ProcessLock(file)).acquire(None)
    with pytest.raises(LockTimeout):
        WriteQueue(ProcessLock(file)).acquire(3600)


def test_a_write_outside_a_transaction_queues_and_a_read_does_not(file, django_db_blocker):
    database = ConnectionHandler({"default": {"ENGINE": "memadmin.core.db.engines.sqlite", "NAME": file}})["default"]
    database.set_timeouts(Timeouts(lock=0))
    with django_db_blocker.unblock(), closing(database), database.cursor() as cursor:
        cursor.execute("CREATE TABLE notes (text)")
        WriteQueue(ProcessLock(file)).acquire(0)
        assert cursor.execute("SELECT count(*) FROM notes").fetchone() == (0,)
        with pytest.raises(OperationalError) as caught:
            cursor.execute("INSERT INTO notes VALUES ('tea')")
    assert detect_outage(caught.value).code == "database_busy"
