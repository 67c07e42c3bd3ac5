import json
from pathlib import Path
from typing import Annotated

import typer
from django_typer.management import command, initialize

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.db.timeouts import without_timeouts
from memadmin.site.backup import report
from memadmin.site.backup.ledger import application, document


class Command(BaseCommand):
    help = "Print a signed ledger of all that a restore must not undo."

    @initialize(invoke_without_command=True)
    def show(self, context: typer.Context) -> None:
        if not context.invoked_subcommand:
            self.stdout.write(json.dumps(document.build_ledger(COMMAND), separators=(",", ":")))

    @command()
    def apply(self, file: Annotated[Path, typer.Argument(help="What `memadmin ledger` last printed.")]) -> str:
        """Apply a ledger to a database that other tools have restored. Do it before serving."""
        ledger = document.read_ledger(file)
        document.require_own_ledger(ledger)
        with without_timeouts():
            counts = application.apply_ledgers(COMMAND, [ledger])
        lines = [*report.describe_changes(counts), *report.describe_ledger_limits([ledger])]
        if counts["lost"]:  # Otherwise the database was not behind the ledger, and nothing has been undone.
            lines += [*report.describe_undone_by_ledgers([ledger]), *report.list_cautions()]
        self.say(report.SIGNED_OUT)
        return "\n".join(lines)
