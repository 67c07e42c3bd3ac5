from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.db.locking import locked
from memadmin.core.errors import NotFound
from memadmin.tenants.management.options import At, parse_at
from memadmin.tenants.models import Tenant, get_parts
from memadmin.tenants.roles import Role
from memadmin.tenants.signin import links, totp
from memadmin.tenants.team import members, remaining_access
from memadmin.tenants.team.locks import get_roles_lock_path

Reset = Annotated[bool, typer.Option("--reset", help="The link asks for a new password first.")]
Force = Annotated[bool, typer.Option("--force", help="Even a tenant's last admin.")]


class Command(BaseCommand):
    help = "Manage who can sign in to the dashboard."

    @command()
    def add(self, email: str, role: Annotated[Role, typer.Option(case_sensitive=False)], at: At = None) -> str:
        """Grant a role, and print a single-use sign-in link."""
        member = members.grant_role(COMMAND, email, role=role, tenant=parse_at(at))
        return links.issue_link(COMMAND, member)

    @command()
    def link(self, email: str, at: At = None, reset: Reset = False) -> str:
        """Print a single-use sign-in link."""
        member = members.get_staff(COMMAND, email, tenant=parse_at(at))
        return links.issue_reset(COMMAND, member) if reset else links.issue_link(COMMAND, member)

    @command()
    def remove(self, email: str, at: At = None, force: Force = False) -> None:
        """Take away someone's roles in a tenant, or all of them. It names any access that is left."""
        accounts = members.list_accounts(COMMAND, email)
        tenant = parse_at(at)
        with locked(get_roles_lock_path(tenant)):
            removed = sum(members.remove_roles(COMMAND, staff, tenant=tenant, force=force) for staff in accounts)
            remaining = remaining_access.find_remaining_access(COMMAND, accounts[0].email, paths=[get_parts(tenant)])
        warnings = " ".join(_list_warnings(remaining))
        if not removed:
            raise NotFound(f"They have no role there. {warnings or '`memadmin staff list` shows where they do.'}")
        self.say(f"Roles removed: {removed}. {warnings or 'They have no access there now.'}")

    @command(name="reset-totp")
    def reset_totp(self, email: str, at: At = None) -> None:
        """Turn off someone's two-step sign-in, once they have lost their phone and their recovery codes."""
        totp.reset(COMMAND, members.get_staff(COMMAND, email, tenant=parse_at(at)))
        self.say("Their two-step sign-in is off, and their sessions are ended.")

    @command(name="list")
    def list_(self) -> None:
        """List each role that someone holds."""
        for role in members.list_memberships(COMMAND):
            self.stdout.write(f"{role.staff.email}\t{role.role}\t{role.tenant.path if role.tenant else ''}")


def _list_warnings(remaining: remaining_access.RemainingAccess) -> list[str]:
    warnings = []
    if remaining.roles:
        roles = ", ".join(_describe_role(role.role, role.tenant) for role in remaining.roles)
        warnings.append(f"This address still has access there, as {roles}. Leave out --at to remove every role.")
    if remaining.invitations:
        roles = ", ".join(_describe_role(invitation.role, invitation.tenant) for invitation in remaining.invitations)
        warnings.append(f"This address is still invited as {roles}. Withdraw that on the Staff page.")
    return warnings


def _describe_role(role: str, tenant: Tenant | None) -> str:
    return f"{role} at {tenant.path}" if tenant else role
