"""The job worker's process, which `serve` runs.

It keeps the web server's priority. A worker that the system starves would hold its locks for longer, and agents would
wait for those.
"""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

import django
from django import db
from django.conf import settings

from memadmin.site.server.children import exit_with_parent

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# A thread gives up the GIL for each statement. By default it then waits 5 ms for one that computes, holding its locks.
SWITCH_SECONDS = 0.0002


def main() -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: signals.append(received))
    exit_with_parent()
    django.setup()
    from memadmin.agents.usage.activity import flush_periodically  # Needs Django set up.

    sys.setswitchinterval(SWITCH_SECONDS)
    threading.Thread(target=flush_periodically, daemon=False).start()
    work(should_stop=lambda: bool(signals))


def work(should_stop: Callable[[], bool]) -> None:
    """Run jobs, tasks and webhooks until told to stop. While the database is away, start none, and log that once."""
    from memadmin.core.job_dispatcher import JobDispatcher  # These need Django set up.
    from memadmin.notifications.webhooks.dispatcher import WebhookDispatcher
    from memadmin.site.scheduler import Scheduler

    jobs = JobDispatcher(settings.JOB_THREADS)
    scheduler = Scheduler()
    webhooks = WebhookDispatcher()
    is_database_away = False
    try:
        while not should_stop():
            try:
                jobs.dispatch()
                webhooks.dispatch()
            except db.Error:
                if not is_database_away:
                    logger.exception("The job worker cannot read its queue, and waits for the database")
                is_database_away = True
                with suppress(db.Error):
                    db.connection.close()
                time.sleep(POLL_SECONDS)
            else:
                is_database_away = False
                scheduler.dispatch()
                _wait_for_any([*jobs.running, *scheduler.running, *webhooks.running])
    finally:
        scheduler.stop()
        webhooks.stop()
        jobs.stop()


def _wait_for_any(running: list[Future[Any]]) -> None:
    """Wait until a thread is free, or it is time to look for new jobs."""
    if running:
        wait(running, POLL_SECONDS, FIRST_COMPLETED)
    else:
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
