"""`memadmin audit`."""

from typing import Annotated

import typer
from django_typer.management import command

from memadmin.audit import log, proof
from memadmin.core.access import COMMAND, Access
from memadmin.core.commands import BaseCommand
from memadmin.core.errors import Conflict
from memadmin.tenants.reach import get_tenant

TenantArgument = Annotated[str | None, typer.Argument(help="A tenant. Without one, the whole installation.")]


class Command(BaseCommand):
    help = "Export or verify the audit log."

    @command()
    def export(self, tenant: TenantArgument = None) -> None:
        """Print a tenant's chains as JSON Lines."""
        access = self._open(tenant)
        for line in self.progress(proof.export(access), "Exporting"):
            self.stdout.write(line, ending="")

    @command()
    def verify(self, tenant: TenantArgument = None) -> str:
        """Exit 0 only if every chain is whole; else name the first bad event."""
        verdicts = proof.verify(self._open(tenant))
        faults = [
            f"event {verdict.whole + 1} of chain {verdict.chain}{f' ({home.path})' if home else ''} {verdict.fault}"
            for home, verdict in verdicts
            if verdict.fault
        ]
        if faults:
            raise Conflict(f"The audit log is not whole: {'; '.join(faults)}.")
        return f"The audit log is whole. Events: {sum(each.whole for _, each in verdicts):,}. Chains: {len(verdicts)}."

    def _open(self, tenant: str | None) -> Access:
        access = COMMAND if tenant is None else COMMAND.within(get_tenant(COMMAND, tenant).parts)
        for project in log.bypassed(access):
            self.say(f"Agents of {project.path} also call Mem0 directly. The audit log cannot cover those calls.")
        return access
