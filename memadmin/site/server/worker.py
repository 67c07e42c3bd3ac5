"""The job worker's process, which `serve` runs."""

import os
import threading
import time
from contextlib import suppress

import django
from django.core.management import call_command
from django.db import OperationalError, connection

from memadmin.site.server.children import exit_with_parent


def main() -> None:
    exit_with_parent()
    os.nice(10)  # When the cores are all busy, agents come first, and jobs catch up afterwards.
    django.setup()
    from memadmin.agents.usage.activity import flush_periodically  # Needs Django set up.

    wait_for_database()
    threading.Thread(target=flush_periodically, daemon=False).start()
    call_command("db_worker", interval=0.5, reload=False, startup_delay=False, verbosity=0)


def wait_for_database() -> None:
    """Wait for the database. A worker dies with its connection, and each next one would too, and fill the log."""
    while True:
        with suppress(OperationalError):
            return connection.ensure_connection()
        time.sleep(1)


if __name__ == "__main__":
    main()
