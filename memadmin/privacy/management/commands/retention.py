import time
from typing import Annotated

import typer
from django_typer.management import command

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Conflict
from memadmin.privacy.retention import rules, runs
from memadmin.privacy.retention.models import RetentionRule
from memadmin.tenants.permissions import get_tenant

Within = Annotated[str | None, typer.Argument(help="A tenant. Without one, the whole installation.")]


class Command(BaseCommand):
    help = "Add, list, run or remove rules that move old memories to the trash."

    @command()
    def add(
        self,
        tenant: Annotated[str, typer.Argument(help="A project or an app.")],
        memory_class: Annotated[str, typer.Option("--class", help="Only records of this class.")] = "",
        category: Annotated[str, typer.Option(help="Only memories in this category.")] = "",
        special: Annotated[str, typer.Option(metavar="LABEL", help="A special category, such as health, or any.")] = "",
        older_than: Annotated[int | None, typer.Option(metavar="DAYS", help="Since it was created.")] = None,
        run_idle: Annotated[int | None, typer.Option(metavar="DAYS", help="Since its run's last write.")] = None,
        yes: Annotated[bool, typer.Option("--yes", help="Add the rule. Without this, only preview it.")] = False,
    ) -> str:
        """Preview a rule or, with --yes, add it. A memory goes when it meets every condition."""
        target = get_tenant(COMMAND, tenant)
        conditions = {"memory_class": memory_class, "category": category, "age_days": older_than, "idle_days": run_idle}
        conditions["special_category"] = special.lower()
        preview = rules.preview_rule(COMMAND, rules.draft_rule(COMMAND, target, conditions))
        count = f"{'' if preview.going.exact else 'at least '}{preview.going.value:,}"
        totals = f"Would go to the trash: {count}. Under a hold: {preview.held:,}."
        summary = str(preview.flag.label) if preview.flag else totals
        if not yes:
            self.say("Nothing was added. To add this rule, pass --yes.")
            return summary
        rule = rules.add_rule(COMMAND, target, conditions)
        self.say(summary)
        return _format_rule(rule)

    @command(name="list")
    def list_rules(self, tenant: Within = None) -> None:
        """List the rules, each with what its last run did."""
        for rule in _list_rules(tenant):
            self.stdout.write(f"{_format_rule(rule)}\t{rule.last_run.result if rule.last_run else 'Has not run yet.'}")

    @command(name="run")
    def run_rules(self, tenant: Within = None) -> None:
        """Run the rules now, and wait. `serve` runs each once a day."""
        failed = 0
        for rule in self.progress(_list_rules(tenant), "Running"):
            run = runs.start_run(COMMAND, rule.pk)
            while run.state == run.State.RUNNING:  # Here, or in the server's worker.
                run.run()
                run.refresh_from_db()
                if run.state == run.State.RUNNING:
                    time.sleep(0.2)
            failed += run.state == run.State.FAILED
            self.stdout.write(f"{_format_rule(rule)}\t{run.result}")
        if failed:
            raise Conflict(f"Rules that did not finish: {failed}. The lines above say why.")

    @command()
    def remove(self, number: Annotated[int, typer.Argument(help="The rule's number, from `retention list`.")]) -> str:
        """Remove a rule. What it deleted stays in the trash for the undo window."""
        return f"Removed {rules.remove_rule(COMMAND, number).reference}."


def _list_rules(tenant: str | None) -> list[RetentionRule]:
    return list(rules.list_rules(COMMAND if tenant is None else COMMAND.within(get_tenant(COMMAND, tenant).parts)))


def _format_rule(rule: RetentionRule) -> str:
    return f"{rule.pk}\t{rule.tenant.path}\t{rule.conditions}"
