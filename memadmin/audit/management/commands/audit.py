import json
from pathlib import Path
from typing import Annotated

import typer
from django_typer.management import command

from memadmin.audit import exports, log
from memadmin.audit.offline import verifier
from memadmin.core import signatures
from memadmin.core.access import COMMAND, Access, Permission
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Conflict, Invalid
from memadmin.tenants.permissions import get_tenant

TenantArgument = Annotated[str | None, typer.Argument(help="A tenant. Without one, the whole installation.")]


class Command(BaseCommand):
    help = "Export, sign or verify the audit log."

    @command()
    def export(self, tenant: TenantArgument = None) -> None:
        """Print a tenant's chains as JSON Lines."""
        for line in self.progress(exports.export_jsonl(self._get_access(tenant)), "Exporting"):
            self.stdout.write(line, ending="")

    @command()
    def checkpoint(self, tenant: TenantArgument = None) -> str:
        """Print a signed statement of where a tenant's chains end now. Keep it somewhere else."""
        document = exports.issue_checkpoint(self._get_access(tenant))
        self.say(f"Key fingerprint: {signatures.get_fingerprint(document['public_key'])}")
        return json.dumps(document, indent=2)

    @command()
    def verify(
        self,
        tenant: TenantArgument = None,
        file: Annotated[Path | None, typer.Option(help=verifier.FILE_HELP)] = None,
        checkpoint: Annotated[Path | None, typer.Option(help=verifier.CHECKPOINT_HELP)] = None,
        fingerprint: Annotated[str | None, typer.Option(help=verifier.FINGERPRINT_HELP)] = None,
    ) -> str:
        """Exit 0 only if every chain is whole; else name the first bad event."""
        if file and tenant:
            raise Invalid(verifier.NOT_BOTH)
        if file:
            return verifier.verify_file(file, checkpoint, fingerprint)
        against = verifier.read_checkpoint(checkpoint) if checkpoint else None
        signers = verifier.check_signers([against.public_key] if against else [], fingerprint)
        verdicts = exports.verify_chains(self._get_access(tenant), against)
        faults = [
            f"event {verdict.whole + 1} of chain {verdict.chain}{f' ({home.path})' if home else ''} {verdict.fault}"
            for home, verdict in verdicts
            if verdict.fault
        ]
        if faults:
            raise Conflict(f"The audit log is not whole: {'; '.join(faults)}.")
        count = sum(verdict.whole for _, verdict in verdicts)
        report = [f"The audit log is whole. Events: {count:,}. Chains: {len(verdicts)}."]
        if against:
            signed = {span.chain: span.length for span in against.chains}
            later = sum(verdict.whole - signed.get(verdict.chain, 0) for _, verdict in verdicts)
            report.append(f"It matches {against.title}. Later events, not covered by it: {later:,}.")
        return "\n".join([*report, *signers])

    def _get_access(self, tenant: str | None) -> Access:
        access = COMMAND if tenant is None else COMMAND.within(get_tenant(COMMAND, tenant, Permission.AUDIT).parts)
        for project in log.list_bypassed_projects(access):
            self.say(f"Agents of {project.path} also call Mem0 directly. The audit log cannot cover those calls.")
        return access
