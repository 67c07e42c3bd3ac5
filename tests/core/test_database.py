import pytest

from tests.live import Installation

# In one process, because SQLite empties its log anyway when the last connection closes.
PURGE = """
from django.conf import settings
from memadmin.core.access import COMMAND
from memadmin.memories import editing, trash
from memadmin.site.server.chores import run_chore
from memadmin.tenants.tree import add_tenant

def on_disk():
    return any(b"quokka" in file.read_bytes() for file in settings.DATA_DIR.glob("memadmin.sqlite3*"))

[added] = editing.add(COMMAND, add_tenant(COMMAND, "acme/bot"), [{"memory": "Keeps a quokka", "user_id": "alice"}])
trash.purge(COMMAND, trash.delete(COMMAND, added.memory.handle).memory.handle)
print(on_disk())
run_chore.call("empty_write_ahead_log")
print(on_disk())
"""


@pytest.mark.sqlite
def test_what_is_deleted_for_good_leaves_the_databases_files(tmp_path):
    installation = Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")
    installation.run("tenant", "add", "acme")
    assert installation.run("shell", "-v0", "-c", PURGE).split() == ["True", "False"]
