from urllib.parse import urlsplit

import psycopg
import pytest
from django.db import connection

from memadmin.core.db import vacuum
from tests import databases
from tests.live import Installation

# In one process, because SQLite empties its log anyway when the last connection closes.
PURGE = """
from django.conf import settings
from memadmin.core.access import COMMAND
from memadmin.memories.write import edits, trash
from memadmin.site.scheduler import Scheduler
from memadmin.tenants.tree import add_tenant

def on_disk():
    return any(b"quokka" in file.read_bytes() for file in settings.DATA_DIR.glob("memadmin.sqlite3*"))

project = add_tenant(COMMAND, "acme/bot")
[added] = edits.add_memories(COMMAND, project, [{"memory": "Keeps a quokka", "user_id": "alice"}])
trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, added.memory.handle).memory.handle)
print(on_disk())
Scheduler().run("empty_write_ahead_log")
print(on_disk())
"""


@pytest.mark.slow
@pytest.mark.sqlite
def test_what_is_deleted_for_good_leaves_the_databases_files(tmp_path):
    installation = Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")
    installation.run("tenant", "add", "acme")
    assert installation.run("shell", "-v0", "-c", PURGE).split() == ["True", "False"]


@pytest.mark.postgresql
def test_a_scrub_does_not_pass_for_done_while_an_older_reader_keeps_deleted_rows(transactional_db):
    url = urlsplit(databases.SERVER)._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    with psycopg.connect(url) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("SELECT 1")  # It locks no table, so nothing else would show it.
        assert not vacuum.rewrite_tables(["local_row"], patience=0.3)
    assert vacuum.rewrite_tables(["local_row"], patience=20)
