from typing import Annotated

import typer
from django_typer.management import command

from memadmin.agents.keys import api_keys
from memadmin.agents.models import Agent
from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.cli.field_options import parse_assignments
from memadmin.core.times import format_or_never
from memadmin.tenants.management.options import ExpiresIn
from memadmin.tenants.permissions import get_tenant

AgentOption = Annotated[str, typer.Option(metavar="NAME", help="The agent that the key belongs to.")]
SettingsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help=f"One of {', '.join(Agent.SETTINGS)}.")
]
UserOption = Annotated[str | None, typer.Option(metavar="ID", help="Confine the key to this person.")]
RateOption = Annotated[int | None, typer.Option(metavar="CALLS", help="The most calls a minute for this key.")]
OverlapOption = Annotated[int, typer.Option(metavar="HOURS", help="How long the old key goes on working.")]


class Command(BaseCommand):
    help = "Manage the keys that agents call the API with."

    @command()
    def add(
        self,
        tenant: str,
        agent: AgentOption,
        assignments: SettingsOption = None,
        days: ExpiresIn = None,
        rate_limit: RateOption = None,
        user: UserOption = None,
    ) -> str:
        """Create or update an agent of a project or an app, and print a new key for it, once."""
        settings = parse_assignments(assignments or [])
        home = get_tenant(COMMAND, tenant)
        return api_keys.issue_key(
            COMMAND, home, agent=agent, settings=settings, days=days, rate_limit=rate_limit, user_id=user
        )

    @command(name="list")
    def list_(self, tenant: str) -> None:
        """List each key's prefix, tenant, agent, time of issue, state, settings, expiry and last use."""
        for key in api_keys.list_keys(COMMAND.within(get_tenant(COMMAND, tenant).parts)):
            agent = key.agent
            flags = [name for name in Agent.FLAGS if getattr(agent, name)] + ["one_person"] * bool(key.person)
            issued, expires, used = map(format_or_never, (key.created_at, key.expires_at, key.last_used_at))
            columns = [key.prefix, agent.tenant.path, agent.name, issued, key.state, ",".join(flags), expires, used]
            self.stdout.write("\t".join(columns))

    @command()
    def rotate(self, prefix: str, overlap: OverlapOption = 24) -> str:
        """Print a key to replace this one, which stops when the overlap ends."""
        return api_keys.rotate_key(COMMAND, prefix, overlap_hours=overlap)

    @command()
    def revoke(self, prefix: str) -> None:
        """Stop a key from working. It holds at once."""
        self.say(f"Revoked {api_keys.revoke_key(COMMAND, prefix).prefix}.")
