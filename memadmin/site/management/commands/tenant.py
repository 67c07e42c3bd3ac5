"""`memadmin tenant`."""

from typing import Annotated

import typer
from django.db import transaction
from django_typer.management import command

from memadmin.core.access import COMMAND
from memadmin.core.commands import BaseCommand
from memadmin.core.fields import parse_assignments
from memadmin.memories import subjects
from memadmin.tenants import tree
from memadmin.tenants.reach import covered


class Command(BaseCommand):
    help = "Manage orgs, projects and apps."

    @command()
    def add(
        self,
        tenant: Annotated[str, typer.Argument(help="org, org/project or org/project/app.")],
        assignments: Annotated[
            list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help=f"One of {', '.join(tree.SETTINGS)}.")
        ] = None,
    ) -> str:
        """Create whatever part of a tenant is missing, and set its fields."""
        with transaction.atomic():
            added = tree.add_tenant(COMMAND, tenant)
            scan = subjects.configure(COMMAND, added, parse_assignments(assignments or []))
        if scan:
            scan.run()
        return added.path

    @command(name="list")
    def list_(self) -> None:
        """List every tenant."""
        for tenant in covered(COMMAND):
            self.stdout.write(f"{tenant.path}\t{tenant.name}")
