"""`memadmin backup`."""

from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings

from memadmin.core.access import COMMAND
from memadmin.core.commands import BaseCommand
from memadmin.site.backup import making


class Command(BaseCommand):
    help = "Write the database, the secrets and the stored files to one file. The server can keep running."

    def handle(self, file: Annotated[Path, typer.Argument(help="Where to write it.")]) -> None:
        making.back_up(COMMAND, file)
        self.say(f"Backed up to {file}. It holds every memory and the secrets, unencrypted, so keep it safe.")
        if file.resolve().is_relative_to(settings.DATA_DIR):
            self.say("Move it out of the data folder: it would be lost with that, and erasures do not reach it.")
