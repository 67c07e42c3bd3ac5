from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND, Permission
from memadmin.core.cli.base import BaseCommand
from memadmin.people import legal_holds
from memadmin.privacy.erasure import targets
from memadmin.privacy.management import person_options
from memadmin.privacy.management.person_options import AllApps, AllowUnknown, TenantArgument, User
from memadmin.tenants.permissions import AccessibleTenants, get_tenant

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
        fault = targets.discover_people(COMMAND, target, user)
        if fault:
            self.say(fault)
        with person_options.explain_choice("No hold was placed."):
            found, people = legal_holds.place_hold(
                COMMAND, target, user, reference=reference, all_apps=all_apps, allow_unknown=allow_unknown
            )
        if AccessibleTenants(COMMAND.within(target.parts), Permission.PRIVACY).direct_projects:
            self.say(legal_holds.DIRECT)
        others = person_options.format_people(person_options.list_skipped(found))
        if others:
            self.say(f"It does not cover those who have the same email address: {others}.")
        if legal_holds.is_being_erased(people):
            self.say(legal_holds.TOO_LATE)
        if not people:
            return legal_holds.ON_NOBODY
        return f"The hold {reference.strip()} stands on {person_options.format_people(people)}."

    @command()
    def release(self, tenant: TenantArgument, user: User, reference: Reference, all_apps: AllApps = False) -> str:
        """Release the hold with this reference."""
        target = get_tenant(COMMAND, tenant)
        with person_options.explain_choice("No hold was released."):
            count = legal_holds.release_by_id(COMMAND, target, user, reference=reference, all_apps=all_apps)
        return f"Holds released: {count}."
