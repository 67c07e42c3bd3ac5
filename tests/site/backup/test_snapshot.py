"""A ledger is of one moment, and nobody waits while it is made."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.site.backup.ledger import decisions, document
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from tests.barriers import elsewhere
from tests.factories import TenantFactory


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_write_goes_on_while_a_ledger_is_made_and_is_wholly_left_out(app, monkeypatch):
    read_decisions = decisions.read_decisions

    def read_and_let_another_write():
        decided = read_decisions()
        elsewhere(lambda: TenantFactory(path="late"))
        return decided

    monkeypatch.setattr(decisions, "read_decisions", read_and_let_another_write)
    ledger = document.build_ledger(COMMAND)

    late = Tenant.objects.get(path="late")
    assert [entry["path"] for entry in ledger["tenants"]] == [tenant.path for tenant in app.lineage]
    assert late.chain not in [tip["name"] for tip in ledger["heads"]]


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_ledger_does_not_undo_a_suspension_that_was_committed_after_it(project, history):
    with locked():
        tree.suspend(COMMAND, project)
        elsewhere(history.keep_ledger)

    history.apply()

    assert Tenant.objects.get(pk=project.pk).suspended_at
