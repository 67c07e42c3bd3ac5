from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.site.backup import backups, encryption, secrets

Target = Annotated[Path, typer.Argument(help="Where to write it.")]
Ask = Annotated[bool, typer.Option("--ask-passphrase", help="Encrypt it with a passphrase that you type.")]
PassphraseFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Encrypt it with the passphrase in this file.")
]


class Command(BaseCommand):
    help = "Write the database, its secrets and the stored files to one file. The server can keep running."

    def handle(self, file: Target, ask: Ask = False, passphrase_file: PassphraseFile = None) -> None:
        passphrase = encryption.choose_passphrase(passphrase_file, ask=ask)
        backups.back_up(COMMAND, file, passphrase=passphrase)
        if passphrase:
            self.say(f"Backed up to {file}, encrypted. It cannot be restored without the passphrase.")
        else:
            contents = "every memory and the data folder's secrets" if secrets.get_included() else "every memory"
            self.say(f"Backed up to {file}. It holds {contents}, unencrypted, so keep it safe.")
            self.say("To encrypt it, pass --ask-passphrase or --passphrase-file FILE.")
        left_out = ", ".join(map(secrets.get_variable_name, secrets.fingerprint_left_out()))
        if left_out:
            self.say(f"Left out, as they come from the environment: {left_out}. A restore needs them, so keep a copy.")
        if file.resolve().is_relative_to(settings.DATA_DIR):
            self.say("Move it out of the data folder: it would be lost with that, and erasures do not reach it.")
