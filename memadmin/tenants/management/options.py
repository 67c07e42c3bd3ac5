"""The options that the commands for staff, tokens and keys share."""

from typing import Annotated

import typer

from memadmin.core.access import COMMAND
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant

At = Annotated[str | None, typer.Option(metavar="TENANT", help="org, org/project or org/project/app.")]
ExpiresIn = Annotated[int | None, typer.Option("--expires-in", metavar="DAYS", help="By default it never expires.")]


def parse_at(at: str | None) -> Tenant | None:
    """Return the tenant of `--at`. An empty one, as an unset shell variable gives, is an error and not "everywhere"."""
    return None if at is None else get_tenant(COMMAND, at)
