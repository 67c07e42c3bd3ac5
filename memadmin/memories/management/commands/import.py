import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings

from memadmin.backends.inference.registry import has_model
from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Invalid, Problem
from memadmin.memories.transfer import imports, langgraph
from memadmin.memories.transfer.formats import ImportFile
from memadmin.memories.transfer.models import DateOrder
from memadmin.tenants.permissions import get_tenant


class Command(BaseCommand):
    help = "Import memories from CSV, JSON, JSON Lines, .xlsx or OpenMemory. Importing a file twice adds nothing."

    def handle(
        self,
        tenant: Annotated[str, typer.Argument(help="org/project or org/project/app.")],
        file: Annotated[Path, typer.Argument(help="The file, or - for standard input.")],
        dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file, and store nothing.")] = False,
        skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Store the good rows, and leave the bad.")] = False,
        date_order: Annotated[
            DateOrder | None, typer.Option(case_sensitive=False, help="How to read dates like 01/02/2025.")
        ] = None,
        namespace: Annotated[
            list[str] | None,
            typer.Option(metavar="PATTERN", help="Whose LangGraph items are, as in memories.{user_id}. Repeatable."),
        ] = None,
    ) -> str:
        patterns = langgraph.clean_patterns(namespace or [])
        target = get_tenant(COMMAND, tenant)
        with _make_rereadable(file) as path:
            source = ImportFile(file.name, lambda: path.open("rb"), date_order or "", patterns)
            report = imports.check_rows(self.progress(imports.read_rows(target, source), "Checking"))
            self._print_report(source, report)
            if report.bad and not skip_bad:
                advice = "Nothing was stored. Mend them, or pass --skip-bad to import the others."
                raise Invalid(f"Bad rows: {report.bad:,} of {report.good + report.bad:,}. {advice}")
            if dry_run:
                erased = f"{imports.ERASED}: {report.erased:,}. " if report.erased else ""
                return f"Ready to import: {report.ready:,}. {erased}Bad: {report.bad:,}. Nothing was stored."
            if not target.project.remote and not has_model():
                self.say("There is no embedding model, so these are found by words alone until `serve` has one.")
            lines = self.progress(imports.read_rows(target, source), "Importing", report.good + report.bad)
            counts = imports.ImportCounts()
            try:
                imports.store_rows(COMMAND, target, lines, counts)
            except Problem as problem:
                problem.extend_message(f"{_format_counts(counts)} Run the command again to go on.")
                raise
        for number in counts.differing_lines:
            self.say(f"{source.unit} {number}: a different memory has this id, and was left as it is.")
        for number in counts.too_large_lines:
            self.say(f"{source.unit} {number}: {imports.TOO_LARGE}.")
        if counts.too_large and not skip_bad:
            raise Invalid(f"{_format_counts(counts)} Shorten that metadata, and run the command again.")
        return _format_counts(counts)

    def _print_report(self, source: ImportFile, report: imports.ImportCheck) -> None:
        for note in source.notes:
            self.say(note)
        if not report.good + report.bad:
            self.say("The file has no rows.")
        for number, message in report.problems:
            self.say(f"{source.unit} {number}: {message}")
        if report.bad > len(report.problems):
            self.say(f"… and {report.bad - len(report.problems):,} more.")
        if report.needs_date_order:
            self.say("Pass --date-order dmy if the day comes first in these dates, or mdy if the month does.")
        if langgraph.ADVICE in source.notes:
            self.say("Pass each pattern with --namespace, as in --namespace 'memories.{user_id}'.")
        if report.strays:
            self.say(f"Not memadmin's fields, so kept in metadata: {', '.join(report.strays)}.")


def _format_counts(counts: imports.ImportCounts) -> str:
    totals = {"Imported": counts.added} | counts.left_out
    return " ".join(f"{name}: {count:,}." for name, count in totals.items())


@contextmanager
def _make_rereadable(file: Path) -> Iterator[Path]:
    """Yield a path that can be read twice, as an import does. A pipe is copied to a temporary file."""
    if file.is_file():
        yield file
        return
    if str(file) != "-" and (file.is_dir() or not file.exists()):
        raise Invalid(f"There is no file {file}.")
    with (
        sys.stdin.buffer if str(file) == "-" else file.open("rb") as source,
        tempfile.NamedTemporaryFile(dir=settings.DATA_DIR) as copy,
    ):
        shutil.copyfileobj(source, copy)
        copy.flush()
        yield Path(copy.name)
