import sqlite3
from contextlib import closing

import pytest
from django.db import connection

from memadmin.core.db import snapshots


@pytest.mark.sqlite
def test_a_snapshot_of_a_sqlite_file_neither_stops_nor_sees_a_write(db, tmp_path, monkeypatch):
    reader = connection.copy()
    reader.settings_dict["NAME"] = tmp_path / "file"  # The tests' database is in memory, with no write-ahead log.
    monkeypatch.setattr(snapshots, "connection", reader)

    def count():
        return reader.cursor().execute("SELECT count(*) FROM note").fetchone()[0]

    with closing(reader), closing(sqlite3.connect(tmp_path / "file", timeout=0)) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE note (id)")
        with snapshots.read_snapshot():
            before = count()
            writer.executescript("INSERT INTO note VALUES (1)")
            during = count()
        assert (before, during, count()) == (0, 0, 1)
