import json
from contextlib import contextmanager
from itertools import count

import pytest
from django.db import transaction

from memadmin.core.access import COMMAND
from memadmin.privacy.erasure import files as erasure_files
from memadmin.privacy.erasure.models import CLEAN
from memadmin.site.backup.ledger import document


def pytest_itemcollected(item):
    item.add_marker("sql")


class History:
    """Goes back in time as a restore does, on either database, by rolling a transaction back."""

    def __init__(self, folder, run):
        self._files, self._run = (folder / f"ledger{number}" for number in count()), run

    def keep_ledger(self):
        self.ledger = next(self._files)
        self.ledger.write_text(json.dumps(document.build_ledger(COMMAND)))
        return self.ledger

    @contextmanager
    def lost(self):
        """All that is left of what happens inside is a ledger."""
        with transaction.atomic():
            yield
            self.keep_ledger()
            transaction.set_rollback(True)

    def apply(self, file=None):
        return self._run("ledger", "apply", file or self.ledger)


@pytest.fixture
def history(db, run, tmp_path, monkeypatch):
    # No database writes its files anew inside a transaction. `test_restore` reads the files themselves.
    monkeypatch.setattr(erasure_files, "scrub_database", lambda: {"status": CLEAN})
    return History(tmp_path, run)
