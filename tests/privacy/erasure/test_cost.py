"""An erasure's work is in proportion to the person, and is done in short transactions."""

import re

import pytest
from django.db import connection

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.db import vacuum
from memadmin.core.errors import Conflict
from memadmin.memories.models import Trace, Trashed
from memadmin.memories.traces import storage
from memadmin.memories.write import trash
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs, removal
from memadmin.privacy.erasure.models import CLEAN
from memadmin.trail.actions import Action
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.privacy.erasure.test_erasure import start

# These grow with tenants, staff's own work or a week's files, and not with what agents store.
SMALL_TABLES = re.compile(
    r"core_secretmark$|tenants_|privacy_|django_|agents_agent$|people_hold$|memories_upload$|sqlite_"
)
# Each of these columns is shared by a large part of a table.
WIDE_COLUMNS = {"project_id", "app_id", "state", "kind", "action", "outcome", "chain", "chain_id", "alias_of_id"}


def find_scans(sql, params):
    """Return the steps of a statement's plan that read a large table, or a whole project's or app's part of one."""
    with connection.cursor() as cursor:
        steps = [row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", params).fetchall()]
    tables = set(connection.introspection.table_names())
    scans = []
    for step in steps:
        read = re.match(r"(?:SCAN|SEARCH) (\w+)(?:.*\((.*)\))?", step)
        if not read:
            continue
        name, constraints = read.groups()
        names = set(re.findall(rf'"?(\w+)"? (?:AS )?"?{name}\b', sql)) | {name}
        is_large = any(not SMALL_TABLES.match(table) for table in names & tables)
        columns = set(re.findall(r"(\w+)=", constraints or ""))
        by_alias = columns == {"alias_of_id"} and '"alias_of_id" IS NULL' not in sql
        only_in_flight = name == "memories_pending" and columns == {"state"}
        first_entry = "COVERING INDEX" in step and constraints and sql.endswith("LIMIT 1")
        of_settings = Action.EXTRACTOR_SAVED in (params or ())  # Those events are staff's own work.
        if is_large and columns <= WIDE_COLUMNS and not (by_alias or only_in_flight or first_entry or of_settings):
            scans.append(f"{step}: {sql[sql.find(' FROM ') :][:400]}")
    return scans


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL rightly scans a table of a few rows")
@pytest.mark.parametrize("at", ["acme/bot/web", "acme"])
def test_no_statement_of_an_erasure_scans_a_large_table(app, erase, monkeypatch, at):
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda *args, **options: True)  # It is meant to read everything.
    bot = Caller(app)
    for user_id in ("alice", "tg:1", "bob"):
        bot.add(f"Fact of {user_id}", user_id=user_id, run_id="chat", metadata={"topic": "tea"}, infer=False)
        bot.found("Fact", {"user_id": user_id})
    bot.found("Fact", {"run_id": "chat"})
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app).handle)
    aliases.link_alias(COMMAND, Person.objects.get(user_id="alice").digest, "tg:1")
    storage.flush()
    statements = {}

    def capture(execute, sql, params, many, context):
        if not many and sql.lstrip().startswith(("SELECT", "UPDATE", "DELETE", "WITH")):
            statements[sql] = params
        return execute(sql, params, many, context)

    with connection.execute_wrapper(capture):
        assert erase(at=at)["verified"]

    assert any('DELETE FROM "local_row"' in sql for sql in statements)
    scans = [scan for sql, params in statements.items() for scan in find_scans(sql, params)]
    assert not scans, "\n".join(scans)


def test_an_upgrade_indexes_the_trash_by_run(app):
    for fields in ({"run_id": "chat"}, {}):
        trash.delete_memory(COMMAND, MemoryFactory(tenant=app, **fields).handle)
    Trashed.objects.update(run_id="")

    run_data_migration("memories", "0019_fill_trash_runs", "fill_run_ids")

    assert sorted(Trashed.objects.values_list("run_id", flat=True)) == ["", "chat"]


@pytest.fixture
def five_of_each(app, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_CHUNK", 2)
    bot = Caller(app)
    for _ in range(5):
        bot.found("Fact", {"user_id": MemoryFactory(tenant=app).user_id})
    storage.flush()


@pytest.mark.parametrize("everyone", [False, True])
def test_many_rows_go_a_batch_at_a_time_and_are_all_counted(app, five_of_each, everyone):
    erasure = jobs.erase_everyone(COMMAND, app) if everyone else start(app)

    left = [Trace.objects.count() for _ in removal.run_erasure(erasure)]

    assert list(dict.fromkeys(left)) == [3, 1, 0]
    assert erasure.removed["Traces of what agents asked"] == erasure.removed["Revisions and notes"] == 5
    assert {finding["status"] for finding in erasure.findings.values()} == {CLEAN}


def test_a_hold_between_two_batches_keeps_the_rest(app, five_of_each):
    erasure = jobs.erase_everyone(COMMAND, app)
    steps = removal.run_erasure(erasure)
    next(steps)

    legal_holds.place_on_id(COMMAND, app.org, "alice", reference="CASE-1")

    with pytest.raises(Conflict, match="so it waits"):
        next(steps)
    assert Trace.objects.count() == 3
