"""`memadmin ledger`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from django_typer.management import command, initialize

from memadmin.core.access import COMMAND
from memadmin.core.commands import BaseCommand
from memadmin.site.backup import applying, ledger


class Command(BaseCommand):
    help = "Print a signed ledger of the erasures, holds and revocations that a restore must not undo."

    @initialize(invoke_without_command=True)
    def show(self, context: typer.Context) -> None:
        if not context.invoked_subcommand:
            self.stdout.write(json.dumps(ledger.write(COMMAND), separators=(",", ":")))

    @command()
    def apply(self, file: Annotated[Path, typer.Argument(help="What `memadmin ledger` last printed.")]) -> str:
        """Apply a ledger to a database that other tools have restored. Do it before serving."""
        kept = ledger.read(file)
        ledger.require_ours(kept)
        return "\n".join(applying.report(applying.apply(COMMAND, [kept])))
