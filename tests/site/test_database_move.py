import json
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from uuid import UUID

import pytest
from django.apps import apps

from tests import databases
from tests.live import Installation

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]

# The demo has some of nearly everything.
FILL = """
import django
django.setup()
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from memadmin.core.access import COMMAND
from memadmin.core.cli.base import migrate
from memadmin.memories.write import edits
from memadmin.site.demo import seed
from memadmin.tenants import tree
migrate()
seed.seed_demo()
odd = {"memory": "Tab\\t, \\\\N and\\r\\n🦘", "user_id": "zoë", "metadata": {"zz": 1e22, "a": -0.0}}
edits.add_memories(COMMAND, tree.add_tenant(COMMAND, "acme/bot"), [odd, {"memory": "Soon gone", "user_id": "gone"}])
storages["uploads"].save("waiting.csv", ContentFile(b"memory"))
"""
FOR_EACH_DATABASE = {"core_secretmark", "trail_chain", "trail_event"}


def installation(folder, **env):
    return Installation(folder, MEMADMIN_EMBEDDING_MODEL="", DJANGO_SETTINGS_MODULE="memadmin.settings", **env)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    installation(folder, DATABASE_URL=None, command=[sys.executable, "-c", FILL]).run()
    old = installation(folder, DATABASE_URL=None)
    old.receipt = old.run("erase", "acme", "--user", "gone", "--yes")
    old.query("UPDATE sqlite_sequence SET seq = 700 WHERE name = 'tenants_tenant'")  # As if many had been deleted.
    return old


@pytest.fixture
def new(old, tmp_path):
    return installation(shutil.copytree(old.data_dir, tmp_path / "data"), MEMADMIN_FILES=tmp_path / "files")


def as_in_sqlite(value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ")
    if isinstance(value, UUID):
        return value.hex
    return value.isoformat() if hasattr(value, "isoformat") else value


def test_every_row_and_file_arrives_and_the_proofs_still_hold(old, new, tmp_path):
    assert "The audit log is whole" in new.run("move")

    for model in apps.get_models(include_auto_created=True):
        columns = ", ".join(f'"{field.column}"' for field in model._meta.local_concrete_fields)
        sql = f"SELECT {columns} FROM {model._meta.db_table}"
        moved = {tuple(map(as_in_sqlite, row)) for row in new.query(sql)}
        assert model._meta.db_table in FOR_EACH_DATABASE or moved == set(old.query(sql)), model
    events = "SELECT hash, action FROM trail_event ORDER BY id"
    assert new.query(events)[:-1] == old.query(events)
    assert new.query(events)[-1][1] == "database.moved"
    assert json.loads(old.receipt) in [
        json.loads(each) for (each,) in new.query("SELECT document FROM privacy_receipt")
    ]
    assert (tmp_path / "files/uploads/waiting.csv").read_text() == "memory"
    assert new.query("SELECT count(*) FROM pg_indexes WHERE indexname LIKE 'sketch_by_%'") == [(2,)]

    new.run("tenant", "add", "later")
    assert new.query("SELECT max(id) FROM tenants_tenant") == [(701,)]
    receipt = json.loads(new.run("erase", "acme", "--user", "zoë", "--yes"))
    assert (receipt["verified"], receipt["public_key"]) == (True, json.loads(old.receipt)["public_key"])
    assert "already holds an installation" in new.attempt("move").stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("DELETE FROM django_migrations WHERE app = 'sessions'", "from an older memadmin"),
        ("UPDATE local_row SET key = 'x' || id", "another hash secret"),
        ("UPDATE local_row SET text = 'zyxquokka', version = 1 << 40", "refused a row of local_row"),
    ],
)
def test_a_move_that_fails_says_why_and_leaves_nothing(new, change, said):
    databases.query(new.data_dir / databases.FILE, change)
    done = new.attempt("move")
    assert (done.returncode, said in done.stderr, "zyxquokka" in done.stderr) == (1, True, False)
    assert new.query("SELECT count(*) FROM tenants_tenant") == [(0,)]


def test_a_mistaken_first_step_spoils_neither_the_files_nor_the_database(new, tmp_path):
    assert "Run `memadmin move`" in new.attempt("serve", "--port", 0).stderr
    elsewhere = installation(tmp_path / "elsewhere", DATABASE_URL=new.env["DATABASE_URL"])
    assert "There is no SQLite database" in elsewhere.attempt("move").stderr
    new.run("move")
    assert (tmp_path / "files/uploads/waiting.csv").exists()


def test_a_database_in_use_is_not_moved(new):
    with closing(sqlite3.connect(new.data_dir / databases.FILE)) as server:
        server.execute("SELECT * FROM trail_chain").fetchall()
        assert "Stop it" in new.attempt("move").stderr
