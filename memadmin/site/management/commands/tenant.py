import json
from typing import Annotated

import typer
from django.urls import reverse
from django_typer.management import command

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import COMMAND, Permission
from memadmin.core.cli.base import BaseCommand
from memadmin.core.cli.field_options import parse_assignments
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.memories import people_index
from memadmin.memories.stores import Stores
from memadmin.privacy.erasure import jobs, receipts
from memadmin.site.tenant_admin import deletion
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant, list_accessible_tenants
from memadmin.tenants.sso import providers

TenantArgument = Annotated[str, typer.Argument(help="org, org/project or org/project/app.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help=f"One of {', '.join(tree.SETTINGS)}.")
]


class Command(BaseCommand):
    help = "Manage orgs, projects and apps."

    @command()
    def add(self, tenant: TenantArgument, assignments: Assignments = None) -> str:
        """Create whatever part of a tenant is missing, and set its fields."""
        with locked(tree.find_creation_lock_path(tenant)):
            added = tree.add_tenant(COMMAND, tenant)
            old_host = added.host
            scan = people_index.configure_tenant(COMMAND, added, parse_assignments(assignments or []))
        if old_host and added.host != old_host:
            self.say(hosts.format_change_warning(old_host))
        for provider in providers.list_served(COMMAND, added) if added.host != old_host else []:
            address = hosts.get_tenant_url(provider.tenant) + reverse("sso:tenant_sso_return", args=[provider.slug])
            self.say(f"Single sign-on for {provider.tenant.path} fails until its provider allows {address}")
        if scan:
            scan.run()
        return added.path

    @command(name="list")
    def list_(self) -> None:
        """List every tenant."""
        for tenant in list_accessible_tenants(COMMAND):
            state = "suspended" if tenant.is_inactive else ""
            if tenant.deletion_started:
                state = "being deleted"
            self.stdout.write("\t".join(filter(None, [tenant.path, tenant.name, state])))

    @command()
    def suspend(self, tenant: TenantArgument) -> str:
        """Shut out a tenant's staff, and put its data out of every key's reach."""
        target = get_tenant(COMMAND, tenant)
        was_suspended = bool(target.suspended_at)
        tree.suspend(COMMAND, target)
        within = list_accessible_tenants(COMMAND.within(target.parts))
        if any(place.parent and place.remote and place.remote.direct for place in within):
            self.say("Agents here also call Mem0 directly. A suspension cannot stop those calls.")
        return f"{target.path} was already suspended." if was_suspended else f"Suspended {target.path}."

    @command()
    def resume(self, tenant: TenantArgument) -> str:
        """End a tenant's suspension."""
        target = get_tenant(COMMAND, tenant)
        was_suspended = bool(target.suspended_at)
        tree.suspend(COMMAND, target, suspended=False)
        for above in target.lineage[:-1]:
            if above.suspended_at:
                raise Conflict(f"{target.path} stays shut out while {above.path} is suspended. Resume that too.")
        return f"Resumed {target.path}." if was_suspended else f"{target.path} was not suspended."

    @command()
    def delete(
        self,
        tenant: TenantArgument,
        yes: Annotated[bool, typer.Option("--yes", help="Delete. There is no undo.")] = False,
        unverified: Annotated[
            bool, typer.Option("--finish-unverified", help="Finish even if a store could not be found clean.")
        ] = False,
    ) -> str | None:
        """Erase all of a tenant's data, delete it, and print a signed receipt. Without --yes, show what would go."""
        target = get_tenant(COMMAND, tenant)
        if not yes:
            obstacles = list(deletion.list_obstacles(COMMAND, target))
            for obstacle in obstacles:
                self.say(obstacle)
            self.say("Nothing was deleted." if obstacles else "Nothing was deleted. To delete this, pass --yes.")
            return _describe_contents(target)
        resumed = deletion.resume_deletion(COMMAND, target)
        erasure = resumed or deletion.start_deletion(COMMAND, target, typed=target.name)
        receipt = jobs.run_to_receipt(erasure)
        self.stdout.write(json.dumps(receipt.document, indent=2))
        if receipt.rewrite_due_at:
            self.say(receipts.format_rewrite_notice(receipt))
        if not (receipt.verified or unverified):
            raise Conflict(
                "The tenant is closed, but its erasure is not verified: the receipt says why. `serve` tries again, and "
                "so does this command. If a store will never answer, pass --finish-unverified."
            )
        deletion.finish_deletion(COMMAND, erasure.tenant)
        self.say(f"Deleted {erasure.tenant.former_path}{'' if receipt.verified else ', but not verified'}.")
        return None


def _describe_contents(tenant: Tenant) -> str:
    """List the tenants that a deletion would take, and count their memories."""
    stores = Stores(COMMAND.within(tenant.parts), Permission.PRIVACY, brief=True)
    count = stores.count(EVERYTHING)
    lines = [f"{place.path}\t{place.name}" for place in stores.tenants]
    lines.append(f"Memories and records: {'' if count.exact else 'at least '}{count.value:,}")
    if stores.uses_mem0:
        lines.append("Those at Mem0 would be deleted there too.")
    return "\n".join(lines)
