from enum import StrEnum
from typing import Annotated

import typer
from django.conf import settings

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Invalid
from memadmin.site import backend_change
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from memadmin.tenants.models import Connection
from memadmin.tenants.permissions import get_tenant


class BackendKind(StrEnum):
    OWN = LOCAL
    PLATFORM = Connection.Kind.PLATFORM.value
    SERVER = Connection.Kind.SERVER.value


class Command(BaseCommand):
    help = "Test and store a project's connection. Mem0's key comes from MEM0_API_KEY."

    def handle(
        self,
        project: Annotated[str, typer.Argument(help="org/project.")],
        backend: Annotated[BackendKind, typer.Option(case_sensitive=False)],
        url: Annotated[str, typer.Option(help="By default MEM0_BASE_URL, or else Mem0 Platform's own.")] = "",
        direct: Annotated[
            bool | None, typer.Option(help="Whether agents also call Mem0 directly. By default, as it was.")
        ] = None,
    ) -> str:
        tenant = get_tenant(COMMAND, project)
        url = url or settings.MEM0["BASE_URL"]
        key = settings.MEM0["API_KEY"]
        if backend != LOCAL and not key.strip():
            raise Invalid("Set MEM0_API_KEY to Mem0's API key.")
        if backend == BackendKind.SERVER and not url:
            raise Invalid("Give the server's address with --url, or in MEM0_BASE_URL.")
        if direct is None:
            direct = bool(tenant.parent and tenant.remote and tenant.remote.direct)
        wanted = ConnectionSettings(BackendKind(backend).value, url, key, direct=direct, trusted=True)
        backend_change.connect_project(COMMAND, tenant, wanted)
        for message in backend_change.list_warnings(COMMAND, tenant, tenant.remote):
            self.say(message)
        return f"{tenant.path} uses {tenant.remote.url if tenant.remote else 'the built-in store'}."
