from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Invalid
from memadmin.site.backup import archive, encryption, restores
from memadmin.site.backup.ledger import document

_NEW_SECRET = "A secret that was changed since, or lost: session, encryption or signing."


class Command(BaseCommand):
    help = "Go back to a backup, keeping the erasures, holds, credentials, protections and requests made since."

    def prepare(self) -> None:
        """Skip migrating, since the live database may be damaged, or in use."""

    def handle(
        self,
        file: Annotated[Path, typer.Argument(help="What `memadmin backup` wrote.")],
        kept: Annotated[
            Path | None, typer.Option("--ledger", metavar="FILE", help="What `memadmin ledger` last printed.")
        ] = None,
        passphrase_file: Annotated[
            Path | None, typer.Option(metavar="FILE", help="Holds the backup's passphrase. Without it, you are asked.")
        ] = None,
        replaced: Annotated[list[str] | None, typer.Option("--new-secret", metavar="NAME", help=_NEW_SECRET)] = None,
        yes: Annotated[bool, typer.Option("--yes", help="Replace the data. There is no undo.")] = False,
    ) -> str:
        restores.require_sqlite()
        ledger = document.read_ledger(kept) if kept else None
        with archive.open_backup(file, lambda: encryption.get_passphrase(passphrase_file)) as backup:
            restores.check_backup(COMMAND, backup, replaced=replaced or ())
            if not yes:
                raise Invalid(
                    f"Nothing was restored. To replace the data in {settings.DATA_DIR} with the backup of "
                    f"{backup.made_at}, and lose the memories stored since, pass --yes."
                )
            self.say("Unpacking the backup, and bringing it up to date.")
            for line in restores.restore(COMMAND, backup, ledger, replaced=replaced or ()):
                self.say(line)
        return f"Restored the backup of {backup.made_at}."
