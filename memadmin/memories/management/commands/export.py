import io
import sys
from typing import Annotated

import typer

from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core.access import COMMAND, Permission
from memadmin.core.cli.base import BaseCommand
from memadmin.core.validation import clean_id
from memadmin.memories.read.search import SearchQuery
from memadmin.memories.transfer import exports
from memadmin.memories.transfer.exports import ExportFormat
from memadmin.people import aliases
from memadmin.tenants.permissions import AccessibleTenants, get_tenant


class Command(BaseCommand):
    help = "Print a tenant's memories, without the trash."

    def handle(
        self,
        tenant: Annotated[str, typer.Argument(help="org, org/project or org/project/app.")],
        user: Annotated[str | None, typer.Option(metavar="ID", help="Only this person's.")] = None,
        format: Annotated[ExportFormat, typer.Option(case_sensitive=False)] = ExportFormat.JSONL,
    ) -> None:
        access = COMMAND.within(get_tenant(COMMAND, tenant).parts)
        named = EVERYTHING if user is None else equals(Field.SUBJECT, clean_id(user, "--user"))
        where = aliases.add_aliases_to_filter(AccessibleTenants(access, Permission.EXPORT).scopes, named)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # An export is UTF-8, whatever the locale.
        rows = self.progress(exports.export_rows(access, SearchQuery(where=where)), "Exporting")
        for line in exports.format_lines(rows, format):
            self.stdout.write(line, ending="")
