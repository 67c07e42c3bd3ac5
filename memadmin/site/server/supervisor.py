"""Keeps the web server and the job worker running until a signal says to stop."""

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db import DatabaseError

from memadmin.core.db.vacuum import empty_write_ahead_log
from memadmin.core.errors import Problem
from memadmin.site.monitoring import metrics
from memadmin.site.server import children
from memadmin.site.server.bind_address import BindAddress, is_healthy
from memadmin.site.server.children import ChildProcess

START_SECONDS = 120
POLL_SECONDS = 0.2


def supervise(address: BindAddress | None, *, workers: int, jobs: bool, on_ready: Callable[[], None]) -> None:
    """Run until a signal arrives. With no address there is no web server, and without `jobs` no job worker."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, lambda received, frame: signals.append(received))
    running: list[ChildProcess] = []
    with ExitStack() as stack:
        env = {"MEMADMIN_ALLOWED_HOSTS": ",".join([*settings.ALLOWED_HOSTS, *([address.name] if address else [])])}
        web_env = dict(env)
        if settings.METRICS_TOKEN:
            # The folder outlasts the web processes, so that counts do not fall when one is started again.
            web_env[metrics.FOLDER_VARIABLE] = stack.enter_context(TemporaryDirectory(prefix="memadmin-metrics-"))
        stack.callback(_checkpoint_database)
        stack.callback(children.stop_children, running)
        if address:
            arguments = address.ip, str(address.port), str(workers)
            web = ChildProcess("web server", "memadmin.site.server.web", *arguments, env=web_env)
            running.append(web)
            deadline = time.monotonic() + START_SECONDS
            while not is_healthy(address):
                if signals:
                    return
                if not web.is_alive or time.monotonic() > deadline:
                    raise Problem("The web server did not start. The messages above say why.")
                time.sleep(POLL_SECONDS / 4)
        if jobs:
            running.append(ChildProcess("job worker", "memadmin.site.server.worker", env=env))
        on_ready()
        while not signals:
            for child in running:
                child.restart_if_stopped()
            time.sleep(POLL_SECONDS)


def _checkpoint_database() -> None:
    """Empty SQLite's log, since whoever copies a stopped server's file expects every write to be in it."""
    with suppress(DatabaseError):
        empty_write_ahead_log()
