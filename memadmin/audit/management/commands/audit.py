import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from django_typer.management import command

from memadmin.audit import exports, feed, log
from memadmin.audit.offline import verifier
from memadmin.core import limits, signatures
from memadmin.core.access import COMMAND, Access, Permission
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Conflict, Invalid
from memadmin.tenants.permissions import get_tenant

POLL_SECONDS = 1
TenantArgument = Annotated[str | None, typer.Argument(help="A tenant. Without one, the whole installation.")]


class Command(BaseCommand):
    help = "Export, sign or verify the audit log."

    @command()
    def export(
        self,
        tenant: TenantArgument = None,
        after: Annotated[
            str | None, typer.Option(metavar="CURSOR", help="Print the feed from this `cursor` on. 0 is its start.")
        ] = None,
        follow: Annotated[bool, typer.Option("--follow", help="Print the feed, and wait for new events.")] = False,
    ) -> None:
        """Print a tenant's chains as JSON Lines. As a feed, events come in order of time, with names and a cursor."""
        access = self._get_access(tenant)
        if after is None and not follow:
            for line in self.progress(exports.export_jsonl(access), "Exporting"):
                self.stdout.write(line, ending="")
            return
        with suppress(KeyboardInterrupt):
            self._print_feed(access, after or feed.START, follow=follow)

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

    def _print_feed(self, access: Access, cursor: str, *, follow: bool) -> None:
        while True:
            page = feed.read_feed(access, after=cursor, limit=limits.ITEMS)
            for event in page.events:
                self.stdout.write(json.dumps(event))
            self.stdout.flush()
            cursor = page.next
            if len(page.events) < limits.ITEMS:
                if not follow:
                    return
                time.sleep(POLL_SECONDS)

    def _get_access(self, tenant: str | None) -> Access:
        access = COMMAND if tenant is None else COMMAND.within(get_tenant(COMMAND, tenant, Permission.AUDIT).parts)
        for project in log.list_bypassed_projects(access):
            self.say(f"Agents of {project.path} also call Mem0 directly. The audit log cannot cover those calls.")
        return access
