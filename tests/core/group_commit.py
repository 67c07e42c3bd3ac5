"""Makes calls share a transaction, which they otherwise do only by chance."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def together(group_commit, *calls):
    """Runs each call on a thread, and lets none write until all are waiting. Returns what each gave or raised."""

    def attempt(call):
        try:
            return call()
        except Exception as error:
            return error
        finally:
            connection.close()

    class Held(set):
        def __contains__(self, kind):
            return not free.is_set() or super().__contains__(kind)

    free, usual, group_commit._writing = threading.Event(), group_commit._writing, Held()
    with ThreadPoolExecutor(len(calls)) as pool:
        results = [pool.submit(attempt, call) for call in calls]
        while sum(map(len, [*group_commit._waiting.values()])) + sum(each.done() for each in results) < len(calls):
            time.sleep(0.005)
        with group_commit._changed:
            free.set()
            group_commit._changed.notify_all()
    group_commit._writing = usual
    return [result.result() for result in results]
