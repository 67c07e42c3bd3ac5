import json

import pytest

from tests import databases
from tests.core.processes import memadmin

pytestmark = pytest.mark.slow


def test_commands_start_on_an_empty_folder_and_pipe_utf8_in_any_locale(tmp_path):
    empty = {"DATABASE_URL": databases.create() if databases.SERVER else None}
    ascii_only = empty | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    row = '{"memory": "Lives in São Paulo", "user_id": "zoë"}'.encode()
    assert memadmin(tmp_path, "tenant", "add", "acme/bot", **empty).stdout == b"acme/bot\n"
    assert memadmin(tmp_path, "import", "acme/bot", "-", stdin=row, **ascii_only).stdout == b"Imported: 1.\n"
    assert json.loads(memadmin(tmp_path, "export", "acme", **ascii_only).stdout)["memory"] == "Lives in São Paulo"


def test_a_damaged_database_gives_one_line_and_a_failing_exit(tmp_path):
    (tmp_path / "memadmin.sqlite3").write_text("This is not a database, whatever its name says.")
    result = memadmin(tmp_path, "tenant", "list", DATABASE_URL=None)
    [message] = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (1, b"")
    assert "Cannot open the database" in message
