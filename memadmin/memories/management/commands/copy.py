from collections.abc import Iterator
from typing import Annotated

import typer

from memadmin.backends.filters import EVERYTHING
from memadmin.backends.inference.registry import has_model
from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Conflict, Unavailable
from memadmin.memories.transfer import copies, copy_jobs
from memadmin.tenants.permissions import get_tenant


class Command(BaseCommand):
    help = "Copy a project's or an app's memories, between any backends. Run it again to go on after a stop."

    def handle(
        self,
        from_tenant: Annotated[str, typer.Argument(help="org/project or org/project/app.")],
        to_tenant: Annotated[str, typer.Argument(help="org/project or org/project/app.")],
        dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would be copied.")] = False,
        assign_app: Annotated[str, typer.Option(metavar="APP", help="The app for memories that have none.")] = "",
    ) -> None:
        source = get_tenant(COMMAND, from_tenant)
        target = get_tenant(COMMAND, to_tenant)
        route = copies.CopyRoute(COMMAND, source, target, assign_app=assign_app)
        if not (dry_run or target.remote or has_model()):
            self.say("There is no embedding model, so these are found by words alone until `serve` has one.")
        counts = copies.CopyCounts()
        comparison = copies.CopyComparison()
        total = route.source.count(EVERYTHING).value
        try:
            self._run_with_progress(copies.copy_memories(route, counts, dry_run=dry_run), "Copying", total)
        except Unavailable as failure:
            failure.extend_message("What was copied stays. Run the command again to go on.")
            raise
        finally:
            self._print(copy_jobs.report_counts(counts, dry_run=dry_run))
        if dry_run:
            return
        self._run_with_progress(copies.compare_sides(route, comparison), "Comparing", total)
        self._print(copy_jobs.report_comparison(comparison))
        if comparison.missing:
            raise Conflict(f"The copy is not whole. Missing from {target.path}: {comparison.missing:,}.")

    def _run_with_progress(self, steps: Iterator[int], description: str, total: int) -> None:
        for _ in self.progress((index for size in steps for index in range(size)), description, total):
            pass

    def _print(self, lines: list[copy_jobs.CopyReportLine]) -> None:
        for line in lines:
            self.stdout.write(f"{line.label}: {line.count:,}")
