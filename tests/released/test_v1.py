"""What users stored with 9724f1a opens, whole. `story_v1.py` made the files in `v1/`, which never change."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from django.conf import settings

from tests import databases
from tests.canaries import find_canaries
from tests.factories import TenantFactory
from tests.live import Installation
from tests.pages import url

pytestmark = pytest.mark.slow

V1 = Path(__file__).parent / "v1"
ALLERGY = "Is allergic to peanuts"  # A retention rule removed it, and it was held when she said it again.


def installation(folder, **options):
    return Installation(folder, MEMADMIN_EMBEDDING_MODEL="", **options)


def rows_of(export):
    return {row["id"]: row for row in map(json.loads, export.splitlines())}


def released_rows():
    """Return the rows that version 1 exported, with the fields that an export has gained since."""
    rows = rows_of((V1 / "export.jsonl").read_text())
    return {key: row | {"lifecycle_state": None, "replaced_by": None} for key, row in rows.items()}


def tables(database):
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
        return {name: [*map(dict, connection.execute(f'SELECT * FROM "{name}"'))] for (name,) in names.fetchall()}


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(V1 / "data.zip", tmp_path / "data")
    return tmp_path / "data"


@pytest.mark.sqlite
def test_migrating_keeps_every_stored_value(folder):
    before = tables(folder / databases.FILE)
    installation(folder).run("tenant", "list")
    after = tables(folder / databases.FILE)
    for retraction in before["insights_retraction"]:
        del retraction["errors"]  # They are worked out anew from its text.
    del before["insights_scan"]  # Each project is scanned again, with today's detectors.
    # The indexes are drawn from the rows.
    assert len(before["local_sketch"]) == len(after["local_sketch"])
    before = {table: rows for table, rows in before.items() if not table.startswith(("local_sketch", "local_tokens"))}
    for row in before["local_row"]:
        del row["terms"], row["vector_model"]  # They are worked out anew from its text.
    # django-allauth's tables were empty, and go with what Django recorded about them.
    assert before.pop("account_emailaddress") == before.pop("account_emailconfirmation") == []
    gone = {row["id"] for row in before["django_content_type"] if row["app_label"] == "account"}
    before["django_content_type"] = [row for row in before["django_content_type"] if row["id"] not in gone]
    before["auth_permission"] = [row for row in before["auth_permission"] if row["content_type_id"] not in gone]
    before["django_migrations"] = [row for row in before["django_migrations"] if row["app"] != "account"]
    # The database indexes mentions itself.
    mentions = before.pop("trail_mention")
    assert mentions
    for mention in mentions:
        found = databases.query(
            folder / databases.FILE, f"SELECT rowid FROM trail_mention_index('\"{mention['ref']}\"')"
        )
        assert (mention["event_id"],) in found
    # What lay past the review queue's bookmark is in the outbox.
    last = {row["table"]: row["last"] for row in before.pop("insights_bookmark")}
    unreviewed = {row["handle"] for table in last for row in before[table] if row["id"] > last[table]}
    assert unreviewed <= {ref for message in after["core_outboxmessage"] for ref in json.loads(message["refs"])}
    # These only pointed to jobs, which a worker queues from their own rows.
    tasks = before.pop("django_tasks_database_dbtaskresult")
    assert {row["task_path"] for row in tasks} == {"memadmin.core.jobs.run_job"}

    changed = [
        (table, row)
        for table, rows in before.items()
        for row in rows
        if not any(row.items() <= now.items() for now in after[table])
    ]
    assert [(table, row) for table, row in changed if ALLERGY not in str(row)] == []


def test_a_data_folder_serves_its_staff_and_agents(folder):
    live = installation(folder)
    if databases.SERVER:
        live.run("move")
    assert rows_of(live.run("export", "acme/bot")) == released_rows()

    script = (sys.executable, "-m", "tests.released.visit")
    visitor = installation(folder, command=script, cwd=settings.ROOT_DIR, DJANGO_SETTINGS_MODULE="memadmin.settings")
    shown = json.loads(visitor.run())

    assert [address for address, (status, _) in shown["pages"].items() if status != 200] == []
    pages = [text for _, text in shown["pages"].values()]
    receipt = json.loads((V1 / "receipt.json").read_text())
    for words in ("Had a wombat", "Alice Example", "Where does she live?", "CASE-1", "Asked by letter", receipt["id"]):
        assert any(words in text for text in pages), words
    assert (V1 / "access-export.json").read_text() in pages
    ticked_for_alice, ticked_for_zoe = (shown["pages"][url("request", pk)][1] for pk in (3, 4))
    assert "Alice Example" in ticked_for_alice
    assert "This person has been erased" in ticked_for_zoe  # Her namesake in the kiosk does not take her place.
    assert [address for address, (_, text) in shown["pages"].items() if find_canaries(text)] == []
    assert shown["listed"] == [
        *(ALLERGY, "Lives in Denver", "Stored since the backup", "Takes her insulin at 8 pm", "Живёт рядом с парком")
    ]
    assert (shown["found"], shown["recalled"]) == (["Lives in Denver"], ["Takes the aisle seat"])
    assert shown["told_again"]["event"] == "NOOP"
    assert "is whole" in live.run("audit", "verify", "--checkpoint", V1 / "checkpoint.json")


@pytest.mark.sqlite
def test_a_backup_restores_with_its_ledger(tmp_path):
    restored = installation(tmp_path, DATABASE_URL="")
    restored.run("restore", V1 / "backup.zip", "--ledger", V1 / "ledger.json", "--yes")

    exported = released_rows()
    older = {key: row for key, row in exported.items() if row["memory"] != "Stored since the backup"}
    assert rows_of(restored.run("export", "acme/bot")) == older
    assert find_canaries((tmp_path / databases.FILE).read_bytes()) == []
    receipts = [json.loads(document) for (document,) in restored.query("SELECT document FROM privacy_receipt")]
    assert json.loads((V1 / "receipt.json").read_text()) in receipts
    assert restored.query("SELECT path FROM tenants_tenant WHERE suspended_at IS NOT NULL") == [("acme/bot/paused",)]
    assert "is whole" in restored.run("audit", "verify")


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_imports_with_every_field(run, format):
    TenantFactory(path="new/bot")
    run("import", "new/bot", V1 / f"export.{format}")
    assert rows_of(run("export", "new/bot")) == released_rows()


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "files", [("log.jsonl", "checkpoint.json"), ("receipt.json",), ("evidence.zip",)], ids=lambda files: files[0]
)
def test_signed_files_verify(tmp_path, files):
    options = [
        part for pair in zip(("--file", "--checkpoint"), files, strict=False) for part in (pair[0], V1 / pair[1])
    ]
    assert installation(tmp_path, DATABASE_URL="").attempt("audit", "verify", *options).returncode == 0
