"""The `memadmin` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib.metadata import version
from itertools import takewhile
from tempfile import TemporaryDirectory

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, execute_from_command_line, get_commands, load_command_class
from django.db import DatabaseError

from memadmin.core import startup
from memadmin.core.db.timeouts import without_timeouts


def main() -> None:
    atexit.register(gc.freeze)  # A last collection of every module would take a quarter of a short command's time.
    args = sys.argv[1:]
    options = set(takewhile(lambda arg: arg != "--", args))
    if args == ["version"] or "--version" in options:
        print(f"memadmin {version('memadmin')}")
        return
    if args[:2] == ["audit", "verify"] and any(arg.partition("=")[0] == "--file" for arg in args):
        from memadmin.audit.offline import verifier  # Late, so that no other command waits for it.

        verifier.main(args[2:])
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "memadmin.settings"
    # Settings pick the data folder before any command parses its arguments.
    if args[:1] == ["serve"] and "--demo" in args:
        os.environ["MEMADMIN_DEMO"] = "true"
    wants_help = args[:1] in ([], ["help"]) or bool({"-h", "--help"} & options)
    if wants_help:  # Loading the settings makes the data folder and its secrets.
        scratch = TemporaryDirectory(prefix="memadmin-help-")
        atexit.register(scratch.cleanup)
        os.environ["MEMADMIN_DATA_DIR"] = scratch.name
    try:
        import memadmin.settings  # noqa: F401  (Django would bury this error in a traceback.)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    with startup.exempt_from_gc():
        django.setup()
    if args in ([], ["-h"], ["--help"], ["help"]):
        print(format_overview())
        return
    sys.argv[0] = "memadmin"  # For usage lines, however it was started.
    if args[0] == "migrate" and not wants_help:
        migrate()
    else:
        run_command()


def run_command() -> None:
    """Run a command, and store the count of its calls to Mem0 even if it fails."""
    from memadmin.agents.usage import activity  # Needs Django set up.

    try:
        execute_from_command_line(sys.argv)
    finally:
        with suppress(DatabaseError):
            activity.flush()


def migrate() -> None:
    """Run Django's own `migrate` under the same lock as our commands."""
    from memadmin.core.cli.base import migration_lock  # Needs Django set up.

    try:
        with migration_lock(), without_timeouts():
            execute_from_command_line(sys.argv)
    except CommandError as error:
        sys.exit(str(error))


def format_overview() -> str:
    apps = {name: app for name, app in sorted(get_commands().items()) if app.startswith("memadmin.")}
    commands = "\n".join(f"  {name:<8}{load_command_class(app, name).help}" for name, app in apps.items())
    return (
        "Usage: memadmin COMMAND [OPTIONS]\n\n"
        "Look after what AI agents remember. To look around, run `memadmin serve --demo`.\n\n"
        f"Commands:\n{commands}\n\n"
        "`memadmin COMMAND --help` says more about one. `memadmin help --commands` lists Django's too."
    )


if __name__ == "__main__":
    main()
