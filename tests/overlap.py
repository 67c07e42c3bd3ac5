"""Forces a race on PostgreSQL: a second act begins while the first is done but not committed."""

import time
from concurrent.futures import ThreadPoolExecutor

from memadmin.core.db.locking import locked
from memadmin.core.db.sql import fetch_rows
from tests.barriers import elsewhere

_WAITERS = "SELECT pid FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"


def overlap(first, second):
    """Commit `first` once `second` waits for it or has ended. Return what `second` does, or raise its error."""
    with ThreadPoolExecutor(1) as pool:
        with locked():
            first()
            outcome = pool.submit(elsewhere, second)
            while not (outcome.done() or fetch_rows(_WAITERS, [])):
                time.sleep(0.005)
        return outcome.result()
