from contextlib import ExitStack, nullcontext
from enum import StrEnum
from typing import Annotated

import typer
from django.conf import settings
from django.db import connection

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand, migrate
from memadmin.core.db.locks import exclusive_lock
from memadmin.core.errors import Conflict
from memadmin.core.web.links import remember_address
from memadmin.site.demo import schema, seed
from memadmin.site.server import bind_address
from memadmin.site.server.model_downloads import ModelDownloader
from memadmin.site.server.supervisor import supervise
from memadmin.tenants.models import Staff
from memadmin.tenants.signin.links import issue_link


class ServerPart(StrEnum):
    WEB = "web"
    JOBS = "jobs"


def claim_folder(claims: ExitStack, parts: list[ServerPart]) -> None:
    """Refuse to run a part that already runs on this SQLite folder. PostgreSQL may have any number of each."""
    if connection.vendor != "sqlite":
        return
    for part in parts:
        if not claims.enter_context(exclusive_lock(f"serve-{part}", wait=False)):
            raise Conflict(
                f"Another `memadmin serve` is running on {settings.DATA_DIR}. Stop it first, or name another folder in "
                "MEMADMIN_DATA_DIR. For more web processes, use --workers."
            )


class Command(BaseCommand):
    help = "Run the dashboard, the agents' API and the job worker."

    def prepare(self) -> None:
        """Put off migrating until the data folder is known to be the right one."""

    def handle(
        self,
        demo: Annotated[bool, typer.Option("--demo", help="Serve made-up data, from a folder of its own.")] = False,
        host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
        port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
        workers: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="How many web processes.")] = 1,
        only: Annotated[
            ServerPart | None, typer.Option(help="Run just the web server, or just the job worker.")
        ] = None,
    ) -> None:
        if demo:
            seed.claim_for_demo()
        else:
            seed.require_not_demo()
        reservation, address = (
            (nullcontext(), None) if only == ServerPart.JOBS else bind_address.reserve_port(host, port)
        )
        with ExitStack() as claims:
            with reservation:
                claim_folder(claims, [only] if only else list(ServerPart))
                if demo:
                    schema.load_schema()
                migrate()
                ModelDownloader(self.say).start()
                if demo and not seed.is_seeded():
                    self.say("Making up the demo's data. This happens once.")
                    seed.seed_demo()
            if address:
                remember_address(address.url)
            supervise(address, workers=workers, jobs=only != ServerPart.WEB, on_ready=lambda: self.announce(address))

    def announce(self, address: bind_address.BindAddress | None) -> None:
        folder = settings.DATA_DIR
        if connection.vendor == "sqlite":
            self.say(f"Data is kept in {folder}.")
        elif settings.FILES:
            self.say(f"Data is kept in PostgreSQL, and files in {settings.FILES}.")
        else:
            self.say(f"Data is kept in PostgreSQL, and files in {folder}. To share them, see MEMADMIN_FILES.")
        if not address:
            self.say("Working on jobs. Ctrl-C stops it.")
            return
        if not address.is_loopback and not settings.BASE_URL.startswith("https://"):
            self.say("Other machines can reach this server, unencrypted. Put it behind HTTPS: see MEMADMIN_BASE_URL.")
        if settings.DEMO:
            self.print_link("Open this link to sign in to the demo, whose data is all made up.", seed.ensure_operator())
        elif not Staff.objects.exists():
            self.print_link("Open this link to create the operator's account.", None)
        self.say(f"Serving at {address.url}. Ctrl-C stops it.")

    def print_link(self, purpose: str, staff: Staff | None) -> None:
        self.say(f"{purpose} It works once:")
        self.stdout.write(issue_link(COMMAND, staff))
        self.stdout.flush()
