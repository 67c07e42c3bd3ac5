"""`memadmin key`."""

from typing import Annotated

import typer
from django_typer.management import command

from memadmin.agents import keys
from memadmin.agents.models import Agent
from memadmin.core.access import COMMAND
from memadmin.core.commands import BaseCommand
from memadmin.core.fields import parse_assignments
from memadmin.core.times import to_iso
from memadmin.tenants.reach import get_tenant

Name = Annotated[str, typer.Option(metavar="NAME", help="The agent that the key belongs to.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help=f"One of {', '.join(Agent.SETTINGS)}.")
]


class Command(BaseCommand):
    help = "Manage the keys that agents call the API with."

    @command()
    def add(self, tenant: str, agent: Name, assignments: Settings = None) -> str:
        """Create or update an agent of a project or an app, and print a new key for it, once."""
        settings = parse_assignments(assignments or [])
        return keys.issue_key(COMMAND, get_tenant(COMMAND, tenant), agent=agent, settings=settings)

    @command(name="list")
    def list_(self, tenant: str) -> None:
        """List each key's prefix, tenant, agent, time of issue, state and settings."""
        for key in keys.list_keys(COMMAND.within(get_tenant(COMMAND, tenant).parts)):
            agent, state = key.agent, "revoked" if key.revoked_at else "active"
            flags = ",".join(name for name in Agent.FLAGS if getattr(agent, name))
            issued = to_iso(key.created_at.replace(microsecond=0))
            self.stdout.write("\t".join([key.prefix, agent.tenant.path, agent.name, issued, state, flags]))

    @command()
    def revoke(self, prefix: str) -> None:
        """Stop a key from working. It holds at once."""
        self.say(f"Revoked {keys.revoke_key(COMMAND, prefix).prefix}.")
