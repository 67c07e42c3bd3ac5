"""Keeps the web server and the job worker running until a signal says to stop."""

import signal
import threading
import time
from collections.abc import Callable

from django.conf import settings

from memadmin.core.errors import Problem
from memadmin.site.server import children, chores
from memadmin.site.server.children import Child
from memadmin.site.server.listening import Address, is_healthy

START_SECONDS = 120
POLL_SECONDS = 0.2


def supervise(address: Address, *, on_ready: Callable[[], None]) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, lambda received, frame: signals.append(received))
    env = {"MEMADMIN_ALLOWED_HOSTS": ",".join([*settings.ALLOWED_HOSTS, address.name])}
    web = Child("web server", "memadmin.site.server.web", address.ip, str(address.port), env=env)
    running = [web]
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_healthy(address):
            if signals:
                return
            if not web.alive or time.monotonic() > deadline:
                raise Problem("The web server did not start. The messages above say why.")
            time.sleep(POLL_SECONDS)
        running.append(Child("job worker", "memadmin.site.server.worker", env=env))
        on_ready()
        # On a thread, since it may wait long for the database, and a signal must not.
        threading.Thread(target=chores.keep_schedule, daemon=True).start()
        while not signals:
            for child in running:
                child.revive()
            time.sleep(POLL_SECONDS)
    finally:
        children.stop(running)
