"""A restore beside an erasure whose files wait for their rewrite."""

import pytest

from memadmin.core.db import vacuum
from memadmin.privacy.erasure import jobs, rewrites
from memadmin.privacy.erasure.models import Erasure
from tests.factories import MemoryFactory
from tests.privacy.erasure.test_erasure import start


@pytest.fixture(autouse=True)
def _large_database(monkeypatch, app):
    monkeypatch.setattr(vacuum, "SMALL_DATABASE_BYTES", 0)
    MemoryFactory(tenant=app)


def test_a_final_receipt_that_was_still_owed_comes_after_the_restore(history, app):
    with history.lost():
        first = jobs.run_to_receipt(start(app))

    history.apply()

    [final] = rewrites.rewrite_now()
    assert (final.document["replaces"], final.document["files"]["status"]) == (str(first.pk), "clean")


def test_a_final_receipt_that_the_ledger_has_is_not_issued_again(history, app):
    jobs.run_to_receipt(start(app))
    with history.lost():
        [final] = rewrites.rewrite_now()

    history.apply()

    assert (rewrites.rewrite_now(), Erasure.objects.get().receipt) == ([], final)
