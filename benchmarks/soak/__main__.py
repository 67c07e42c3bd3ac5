"""Runs the trials on an installation of its own, stops by itself, and exits with 1 if one fails. Linux only."""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.soak.ground import Cluster, small_disk
from memadmin.site.server.worker import SWITCH_SECONDS
from tests.live import Installation

TRIALS = ("limits", "model", "disk", "restart", "kills", "crowd", "freeze", "tenants")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--postgresql", type=Path, metavar="FOLDER", help="Use PostgreSQL's programs in this folder.")
    parser.add_argument("--only", choices=TRIALS, action="append", help="May be repeated.")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=5, help="How long `crowd` and `tenants` last.")
    options = parser.parse_args()
    trials = options.only or TRIALS
    if "disk" in trials and os.geteuid():
        parser.error("The trial `disk` mounts a small file system, which needs root. Choose others with --only.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if "disk" in trials:
            stack.enter_context(small_disk(folder))
        cluster = stack.enter_context(Cluster(options.postgresql, folder)) if options.postgresql else None
        installation = Installation(folder / "data", DATABASE_URL=cluster.url if cluster else "")
        # This process acts as staff, and reads the database afterwards, through the services.
        os.environ.update(installation.env, DJANGO_SETTINGS_MODULE="memadmin.settings")
        django.setup()
        sys.setswitchinterval(
            SWITCH_SECONDS
        )  # Or staff would keep their locks while they wait for the clients' threads.
        from benchmarks.soak.trials import Trials

        stack.callback(django.db.connections.close_all)
        soak = Trials(installation, cluster, options.kills, options.minutes)
        for name in trials:
            print(f"{name}: {getattr(soak, name)()}", flush=True)


if __name__ == "__main__":
    main()
