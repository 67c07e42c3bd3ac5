import pytest

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden
from memadmin.insights.review import rules as review_rules
from memadmin.privacy.requests import plans
from memadmin.privacy.retention import rules
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_access
from tests.factories import StaffFactory, TenantFactory
from tests.privacy.requests.steps import raised

TIGHT = {"masking": "on", "require_totp": True, "trace_days": 0, "undo_days": 2, "rate_limit": 60}


def stored(tenant, *names):
    return Tenant.objects.values(*names).get(pk=tenant.pk)


def test_protections_stay_as_they_last_were_and_a_brand_goes_back(history, project):
    with history.lost():
        tree.configure(COMMAND, project.org, TIGHT | {"product_name": "A mistake"})
        plans.set_approval(COMMAND, project.org, required=True)
        review_rules.set_rules(COMMAND, project, {"card": "refuse"})

    assert "Kept as they last were: protections (7)." in history.apply()
    assert stored(project.org, *TIGHT, "product_name") == TIGHT | {"product_name": ""}
    assert plans.requires_approval(project.org)
    assert stored(project, "review_rules") == {"review_rules": {"card": "refuse"}}


def test_what_the_operator_set_is_still_out_of_an_admins_hands(history, app):
    admin = get_access(StaffFactory(role="admin", tenant=app))
    with history.lost():
        tree.configure(COMMAND, app, {"require_totp": True})
    tree.configure(admin, Tenant.objects.get(pk=app.pk), {"undo_days": 3})  # Before the ledger was applied.

    history.apply()

    with pytest.raises(Forbidden, match="higher role"):
        tree.configure(admin, Tenant.objects.get(pk=app.pk), {"require_totp": False})


def test_retention_rules_stay_added_and_stay_removed(history, project):
    mistaken = rules.add_rule(COMMAND, project, {"age_days": 1})
    with history.lost():
        rules.remove_rule(COMMAND, mistaken.pk)
        wanted = rules.add_rule(COMMAND, project, {"category": "zyx health", "age_days": 90})

    assert "Retention rules that stand: 1." in history.apply()
    assert list(rules.get_active_rules().values_list("pk", "category")) == [(wanted.pk, "zyx health")]
    assert "zyx health" not in history.ledger.read_text()


def test_an_old_ledger_undoes_no_later_protection(history, project):
    history.keep_ledger()
    tree.configure(COMMAND, project.org, TIGHT)
    plans.set_approval(COMMAND, project.org, required=True)

    assert history.apply() == "Nothing had to be applied again.\n"
    assert (stored(project.org, *TIGHT), plans.requires_approval(project.org)) == (TIGHT, True)


def test_of_two_ledgers_the_later_decision_stands_even_where_it_changed_nothing(history, project):
    tree.configure(COMMAND, project, {"masking": "on"})
    with history.lost():
        tree.configure(COMMAND, project, {"masking": "off"})
        older = history.keep_ledger()
        tree.configure(COMMAND, project, {"masking": "on"})

    history.apply()
    history.apply(older)

    assert stored(project, "masking") == {"masking": "on"}


def test_a_tenant_that_is_created_again_for_a_request_has_its_protections_and_its_suspension(history, project):
    with history.lost():
        late = TenantFactory(path="late/bot", masking="on")
        raised(late)
        tree.suspend(COMMAND, late)

    history.apply()

    late = Tenant.objects.get(path="late/bot")
    assert (late.masking, late.is_inactive) == ("on", True)
