"""`memadmin hold`."""

from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND, Permission
from memadmin.core.commands import BaseCommand
from memadmin.people import holds
from memadmin.privacy.erasure import finding
from memadmin.privacy.management import choosing
from memadmin.privacy.management.choosing import AllApps, AllowUnknown, TenantArgument, User
from memadmin.tenants.reach import Reach, get_tenant

Reference = Annotated[str, typer.Option(help="The case's reference, such as CASE-1042.")]


class Command(BaseCommand):
    help = "Place or release a legal hold."

    @command()
    def add(
        self,
        tenant: TenantArgument,
        user: User,
        reference: Reference,
        all_apps: AllApps = False,
        allow_unknown: AllowUnknown = False,
    ) -> str:
        """Keep all data of the person who has this id or email address in the tenant."""
        target = get_tenant(COMMAND, tenant)
        if fault := finding.discover(COMMAND, target, user):
            self.say(fault)
        with choosing.advising("No hold was placed."):
            found, people = holds.place(
                COMMAND, target, user, reference=reference, all_apps=all_apps, allow_unknown=allow_unknown
            )
        if Reach(COMMAND.within(target.parts), Permission.PRIVACY).bypassed:
            self.say(holds.DIRECT)
        if others := choosing.passed_over(found):
            self.say(f"It does not cover those who have the same email address: {choosing.listed(others)}.")
        if holds.is_too_late(people):
            self.say(holds.TOO_LATE)
        if not people:
            return holds.ON_NOBODY
        return f"The hold {reference.strip()} stands on {choosing.listed(people)}."

    @command()
    def release(self, tenant: TenantArgument, user: User, reference: Reference, all_apps: AllApps = False) -> str:
        """Release the hold with this reference."""
        with choosing.advising("No hold was released."):
            count = holds.release_id(COMMAND, get_tenant(COMMAND, tenant), user, reference=reference, all_apps=all_apps)
        return f"Holds released: {count}."
