"""`memadmin hold`."""

from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND, Permission
from memadmin.core.commands import BaseCommand
from memadmin.people import holds
from memadmin.tenants.reach import Reach, get_tenant

TenantArgument = Annotated[str, typer.Argument(help="An org, a project or an app.")]
User = Annotated[str, typer.Option(help="The person's user_id, or one of their aliases.")]
Reference = Annotated[str, typer.Option(help="The case's reference, such as CASE-1042.")]


class Command(BaseCommand):
    help = "Place or release a legal hold."

    @command()
    def add(self, tenant: TenantArgument, user: User, reference: Reference) -> str:
        """Keep all data of whoever has this id, anywhere in the tenant."""
        target = get_tenant(COMMAND, tenant)
        hold = holds.place_on_id(COMMAND, target, user, reference=reference)
        if Reach(COMMAND.within(target.parts), Permission.PRIVACY).bypassed:
            self.say(holds.DIRECT)
        return f"The hold {hold.reference} stands."

    @command()
    def release(self, tenant: TenantArgument, user: User, reference: Reference) -> str:
        """Release the hold with this reference."""
        return f"Holds released: {holds.release_id(COMMAND, get_tenant(COMMAND, tenant), user, reference=reference)}."
