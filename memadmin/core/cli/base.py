"""What every command shares: a ready database, progress on standard error, and one clear message on failure."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from django.core.management import CommandError, call_command
from django.db import DatabaseError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django_typer.management import TyperCommand
from rich.console import Console
from rich.progress import track

from memadmin.core.db.locks import exclusive_lock
from memadmin.core.db.timeouts import without_timeouts
from memadmin.core.errors import Problem
from memadmin.core.models import require_nothing_to_move, require_same_secrets
from memadmin.core.outages import detect_outage

T = TypeVar("T")

REMOVED_APPS = {"account"}  # django-allauth's. Older databases still list its migrations.


class BaseCommand(TyperCommand, rich_markup_mode=None):
    print_result = True
    requires_system_checks = []
    suppressed_base_arguments = {
        *("force_color", "no_color", "pythonpath", "settings", "skip_checks", "traceback", "verbosity", "version"),
        *("show_locals", "hide_locals"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            self.prepare()
            return super().execute(*args, **options)
        except Problem as problem:
            raise CommandError(str(problem)) from None
        except BrokenPipeError:
            # The reader left, as `head` does. Python would complain again while flushing at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except Exception as error:
            cause = detect_outage(error)
            if cause or isinstance(error, OSError | OperationalError):
                raise CommandError(str(cause or error)) from None
            raise

    def prepare(self) -> None:
        migrate()

    def say(self, message: str) -> None:
        """Write to standard error, which keeps standard output for results."""
        self.stderr.write(message, style_func=str)

    def progress(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        console = Console(stderr=True)
        yield from track(items, description, total, console=console, transient=True, disable=not console.is_terminal)


def migrate(*, claim: bool = True) -> None:
    """Migrate, and check that the database is this installation's. Only a restore or a move may skip that `claim`."""
    with migration_lock():
        connection.prepare_database()
        if not is_migrated():
            with without_timeouts():
                call_command("migrate", verbosity=0, interactive=False)
        if claim:
            require_nothing_to_move()
            require_same_secrets()


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


@contextmanager
def migration_lock() -> Iterator[None]:
    """Wait until no other process is migrating this database, on any machine."""
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive_lock("migrate"))
            connection.introspection.table_names()
        except DatabaseError as error:
            reason = str(error).partition("\n")[0]
            raise CommandError(f"Cannot open the database {connection.settings_dict['NAME']}: {reason}") from None
        yield


def is_from_newer_release(applied: set[tuple[str, str]]) -> bool:
    """Return whether any of a database's applied migrations, given as (app, name), is unknown here."""
    on_disk = MigrationLoader(None).disk_migrations
    replaced = {key for migration in on_disk.values() for key in migration.replaces}
    return any(app not in REMOVED_APPS for app, _ in applied - set(on_disk) - replaced)
