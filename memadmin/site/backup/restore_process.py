"""The process that brings an unpacked backup up to date. It runs on that folder, with the backup's secrets."""

import json
import sys
from pathlib import Path

import django

PLAN = "plan.json"
EVENTS = "events.jsonl"


def bring_up_to_date(folder: Path) -> list[str]:
    # These imports are late, because Django must be set up first.
    from django.db import connection

    from memadmin.core.access import COMMAND
    from memadmin.core.cli.base import migrate
    from memadmin.core.db.locking import locked
    from memadmin.site.backup import report
    from memadmin.site.backup.ledger import application, document, events
    from memadmin.tenants.models import Tenant
    from memadmin.trail import chains
    from memadmin.trail.actions import Action

    plan = json.loads((folder / PLAN).read_text())
    if plan["given"]:
        document.require_own_ledger(plan["given"])
    ledgers = [ledger for ledger in (plan["live"], plan["given"]) if ledger]
    migrate()
    with (folder / EVENTS).open() as file:
        kept = events.append_events(file)
    counts = application.apply_ledgers(COMMAND, ledgers, live=plan["live"])
    with locked():  # On every chain, since each tenant's log now tells of changes that were undone.
        for chain in (chains.INSTALLATION, *(tenant.chain for tenant in Tenant.objects.all())):
            chains.append_event(chain, COMMAND.actor, Action.BACKUP_RESTORED, **plan["backup"], ledger=bool(ledgers))
    lines = report.describe_changes(counts) if ledgers else [report.NO_LEDGER]
    lines += report.describe_ledger_limits(ledgers)
    if plan["live"]:
        lines.append(f"Audit events kept: {kept:,}.")
    elif ledgers:
        lines = [*report.describe_undone_by_ledgers(ledgers), *lines]
    lines += [report.SIGNED_OUT, *report.list_cautions()]
    connection.close()  # Closing moves the write-ahead log into the database's file.
    return lines


def main() -> None:
    django.setup()
    from django.conf import settings
    from django.db import OperationalError

    from memadmin.core.errors import Problem

    try:
        print(json.dumps({"report": bring_up_to_date(settings.DATA_DIR)}))
    except (Problem, OSError, OperationalError) as error:
        print(json.dumps({"error": str(error)}))
        sys.exit(1)


if __name__ == "__main__":
    main()
