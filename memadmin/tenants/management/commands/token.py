from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.times import format_or_never
from memadmin.tenants.management.options import At, ExpiresIn, parse_at
from memadmin.tenants.models import get_parts
from memadmin.tenants.roles import Role
from memadmin.tenants.tokens import service_tokens


class Command(BaseCommand):
    help = "Manage the service tokens that other systems call the management API with."

    @command()
    def add(
        self,
        name: str,
        role: Annotated[Role, typer.Option(case_sensitive=False)],
        at: At = None,
        days: ExpiresIn = None,
    ) -> str:
        """Print a new token, once."""
        return service_tokens.issue_token(COMMAND, name, role=role, tenant=parse_at(at), days=days)

    @command(name="list")
    def list_(self, at: At = None) -> None:
        """List each token's prefix, name, role, tenant, state, time of issue, expiry and last use."""
        for token in service_tokens.select_tokens(COMMAND.within(get_parts(parse_at(at)))).reverse():
            times = map(format_or_never, (token.created_at, token.expires_at, token.last_used_at))
            path = "/".join(get_parts(token.tenant))
            self.stdout.write("\t".join([token.prefix, token.name, token.role, path, token.state, *times]))

    @command()
    def revoke(self, prefix: Annotated[str, typer.Argument(help="Its prefix, or its name.")]) -> None:
        """Stop a token from working. It holds at once."""
        self.say(f"Revoked {service_tokens.revoke_token(COMMAND, prefix).prefix}.")
