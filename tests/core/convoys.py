"""Makes calls share a convoy, which they otherwise do only by chance."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def together(convoy, *calls):
    """Runs each call on a thread, and lets none write until all have joined. Returns what each gave or raised."""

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

    free, usual, convoy._writing = threading.Event(), convoy._writing, Held()
    with ThreadPoolExecutor(len(calls)) as pool:
        results = [pool.submit(attempt, call) for call in calls]
        while sum(map(len, [*convoy._waiting.values()])) + sum(each.done() for each in results) < len(calls):
            time.sleep(0.005)
        with convoy._changed:
            free.set()
            convoy._changed.notify_all()
    convoy._writing = usual
    return [result.result() for result in results]
