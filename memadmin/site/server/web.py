"""The web server's process. `serve` runs it, with an IP address, a port, and how many processes should answer."""

import copy
import logging
import sys
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from memadmin.core import startup
from memadmin.core.outbound import CALLS_TO_ALL, QUEUED_FOR_ALL
from memadmin.site.server.children import GRACE_SECONDS, exit_with_parent
from memadmin.site.server.gateway import Gateway

# A thread gives up the interpreter for each row that it reads, and waits this long to get it back from a busy one.
SWITCH_SECONDS = 0.0002
# Some stay free however slow the backends are. Each has a database connection.
THREADS = CALLS_TO_ALL + QUEUED_FOR_ALL + 8


def main(ip: str, port: str, workers: str) -> None:
    server = Granian(
        "memadmin.wsgi:application",
        address=ip,
        port=int(port),
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        workers=int(workers),
        websockets=False,
        workers_kill_timeout=GRACE_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=copy.deepcopy(settings.LOGGING),
    )
    server.serve(target_loader=load_application, wrap_loader=False)


@startup.exempt_from_gc()
def load_application() -> Callable[..., Any]:
    """Load the app in each process that granian forks, and spare its first request the slow imports."""
    exit_with_parent()
    logging.getLogger("_granian.utils").addFilter(keep_frames_only)

    from memadmin.wsgi import application

    get_resolver().url_patterns  # noqa: B018
    from memadmin.agents.usage.activity import flush_periodically  # Needs Django set up.
    from memadmin.memories.maintenance import prepare_search

    threading.Thread(target=flush_periodically, daemon=False).start()
    prepare_search()
    sys.setswitchinterval(SWITCH_SECONDS)
    return Gateway(application, THREADS)


def keep_frames_only(record: logging.LogRecord) -> bool:
    """Drop the message of an exception that escapes Django, as from a streamed answer, which granian would log."""
    first, *rest = record.getMessage().splitlines() or [""]
    record.msg = "\n".join([first, *(line for line in rest if line.startswith('  File "'))])
    record.args = ()
    return True


if __name__ == "__main__":
    main(*sys.argv[1:])
