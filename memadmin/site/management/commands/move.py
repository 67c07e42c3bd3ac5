from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand, migrate
from memadmin.core.errors import Conflict
from memadmin.site import database_move
from memadmin.site.backup.archive import DATABASE
from memadmin.trail import chains
from memadmin.trail.models import Chain

From = Annotated[Path | None, typer.Option("--from", metavar="FILE", help="The SQLite file, if not the data folder's.")]


class Command(BaseCommand):
    help = "Move a SQLite installation to the empty PostgreSQL database in DATABASE_URL. Stop the server first."

    def prepare(self) -> None:
        migrate(claim=False)

    def handle(self, file: From = None) -> str:
        file = (file or settings.DATA_DIR / DATABASE).resolve()
        rows = database_move.move_database(COMMAND, file, self.say)
        self.say("Verifying the audit log.")
        broken = [name for name in Chain.objects.values_list("name", flat=True) if chains.verify_chain(name).fault]
        if broken:
            raise Conflict(
                f"Everything was moved, but these audit chains are not whole: {', '.join(broken)}. "
                "Run `memadmin audit verify` on both databases to see whether they were before."
            )
        files = ", and the files in `exports/` and `uploads/`" if settings.FILES else ""
        self.say(f"No erasure reaches the old copy. Once the server runs well, delete {file}{files}.")
        return f"Moved {rows:,} rows. The audit log is whole."
