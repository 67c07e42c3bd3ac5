"""A policy that protects people can be tightened from below, and never loosened."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden, Invalid
from memadmin.insights.review import rules as review_rules
from memadmin.memories.models import Trashed
from memadmin.memories.write import trash
from memadmin.privacy.requests import plans
from memadmin.privacy.retention import rules as retention
from memadmin.site.tenant_admin import deletion, partners
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from tests.factories import MemoryFactory, TenantFactory
from tests.memories.helpers import as_role
from tests.migrations import run_data_migration
from tests.pages import url
from tests.site.tenant_admin.steps import fresh

# Each with a strict value, a stricter one if there is any, and a looser one.
PROTECTIONS = [("masking", "on", "on", "off"), ("undo_days", 5, 2, 6), ("trace_days", 5, 0, 6)]
CARD = "4111 1111 1111 1111"


def configure(access, tenant, **values):
    return tree.configure(access.within(tenant.parts), fresh(tenant), values)


def upgrade():
    """Forget what the last release did not store, and run the migration that works it out."""
    Tenant.objects.update(imposed={})
    for step in ("note_who_set_them", "shorten_trash"):
        run_data_migration("tenants", "0010_who_set_protections", step)


@pytest.mark.parametrize(("name", "strict", "stricter", "looser"), PROTECTIONS)
def test_nobody_makes_an_app_looser_than_its_org(app, name, strict, stricter, looser):
    configure(COMMAND, app.org, **{name: strict})
    partner = as_role("admin", app)

    for access in (partner, COMMAND):
        with pytest.raises(Invalid, match="here"):
            configure(access, app, **{name: looser})
    assert fresh(app).policy(name) == strict

    configure(partner, app, **{name: stricter})
    assert fresh(app).policy(name) == stricter
    configure(partner, app, **{name: ""})
    assert fresh(app).policy(name) == strict


@pytest.mark.parametrize(("name", "strict", "stricter", "looser"), PROTECTIONS)
def test_a_looser_value_that_is_already_stored_has_no_effect(app, name, strict, stricter, looser):
    configure(as_role("admin", app), app, **{name: looser})

    configure(COMMAND, app.org, **{name: strict})

    assert fresh(app).policy(name) == strict


@pytest.mark.parametrize(("name", "strict", "stricter", "looser"), [*PROTECTIONS, ("require_totp", True, True, False)])
@pytest.mark.parametrize("upgraded", [False, True])
def test_only_a_role_as_high_loosens_what_was_set_on_an_app(app, name, strict, stricter, looser, upgraded):
    owner, partner = as_role("admin", app.org), as_role("admin", app)
    configure(owner, app, **{name: strict})
    if upgraded:
        upgrade()

    configure(partner, app, **{name: stricter})
    configure(partner, app, **{name: strict})
    for access in (partner, as_role("admin", app.project)):
        for value in (looser, False if name == "require_totp" else ""):
            with pytest.raises(Forbidden, match="higher role"):
                configure(access, app, **{name: value})

    configure(owner, app, **{name: looser})
    assert fresh(app).policy(name) == looser


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_admin_lifts_their_own_rule_until_an_operator_sets_it_too(app, run, upgraded):
    partner = as_role("admin", app)
    configure(partner, app, require_totp=True)
    if upgraded:
        upgrade()
    configure(partner, app, require_totp=False)
    configure(partner, app, require_totp=True)

    run("tenant", "add", app.path, "--set", "require_totp=true")

    with pytest.raises(Forbidden):
        configure(partner, app, require_totp=False)


@pytest.mark.parametrize(("name", "default"), [("undo_days", 7), ("trace_days", 14)])
def test_the_default_days_bind_a_partner_but_not_the_orgs_admin(app, name, default):
    partner = as_role("admin", app)
    for access in (partner, as_role("admin", app.project)):
        with pytest.raises(Invalid, match=f"{default} days"):
            configure(access, app, **{name: default + 1})

    configure(as_role("admin", app.org), app, **{name: 30})
    assert fresh(app).policy(name) == 30
    configure(partner, app, **{name: 20})
    assert fresh(app).policy(name) == 20


def test_the_upgrade_gives_trash_that_a_partner_kept_for_longer_the_orgs_window_from_that_day(app, other_app):
    configure(COMMAND, other_app, undo_days=30)
    configure(as_role("admin", app), app, undo_days=3, trace_days=3)
    for tenant in (app, other_app):
        trash.delete_memory(COMMAND, MemoryFactory(tenant=tenant).handle)
    Tenant.objects.filter(pk=app.pk).update(undo_days=365, trace_days=365)
    row = Trashed.objects.get(app_id="web")
    Trashed.objects.filter(pk=row.pk).update(at=row.at - timedelta(days=100), purge_at=row.at + timedelta(days=265))

    upgrade()

    windows = {row.app_id: round((row.purge_at - timezone.now()) / timedelta(days=1)) for row in Trashed.objects.all()}
    assert windows == {"web": 7, "kiosk": 30}
    assert (fresh(app).undo_window.days, fresh(app).days_of_traces, fresh(other_app).undo_window.days) == (7, 14, 30)


def test_the_command_names_the_limit(run, app):
    TenantFactory(path="acme", trace_days=3)

    with pytest.raises(CommandError, match="where it is 3 days"):
        run("tenant", "add", app.path, "--set", "trace_days=4")


def test_the_forms_show_what_is_fixed_from_above(sign_in, app):
    configure(COMMAND, app.org, masking="on", trace_days=3, undo_days=2)
    Tenant.objects.filter(pk=app.pk).update(masking="off", trace_days=300, undo_days=300)
    partner = sign_in("admin", app)

    masking, traces = (partner.get(url(route)).text for route in ("masking", "trace_policy"))
    assert ("Fixed from above" in masking, 'name="masking"' in masking) == (True, False)
    assert ("At most 3 days" in traces, 'max="3" value="3"' in traces) == (True, True)
    assert "At most 2" in partner.get(url("tenant", app.pk)).text
    assert "where it is 2 days" in partner.post(url("tenant", app.pk), {"name": "Web", "undo_days": 3}).text
    assert partner.post(url("tenant", app.pk), {"name": "Web", "undo_days": 2}).status_code == 302


def test_saving_a_name_does_not_fix_the_partners_own_undo_window(sign_in, app):
    partner = as_role("admin", app)
    configure(partner, app, undo_days=2)

    sign_in().post(url("tenant", app.pk), {"name": "Web", "undo_days": 2})

    assert configure(partner, app, undo_days=5) == ["undo_days"]


def test_the_staff_page_does_not_offer_to_lift_an_operators_two_step_rule(sign_in, app):
    configure(COMMAND, app, require_totp=True)
    partner = sign_in("admin", app)
    type(partner.staff).objects.filter(pk=partner.staff.pk).update(encrypted_totp="set up")

    assert "Stop requiring it" not in partner.get(url("staff", at=app.path)).text
    assert partner.post(url("totp_rule", at=app.path)).status_code == 403
    assert "Stop requiring it" in sign_in().get(url("staff", at=app.path)).text


def test_starting_from_a_looser_partner_keeps_the_new_projects_limits(app, other_project):
    configure(COMMAND, app, masking="off", trace_days=60, undo_days=2)
    configure(COMMAND, other_project, masking="on", trace_days=5)

    partners.create_partner(COMMAND, fresh(other_project), name="New", like=fresh(app))

    new = Tenant.objects.get(name="New")
    assert (new.policy("masking"), new.days_of_traces, new.undo_window.days) == ("on", 5, 2)


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_projects_admin_only_tightens_the_orgs_review_rule(sign_in, project, upgraded):
    review_rules.set_rules(as_role("admin", project.org), project, {"card": "redact"})
    if upgraded:
        upgrade()
    admin = as_role("admin", project)

    review_rules.set_rules(admin, project, {"card": "refuse", "iban": "off"})
    with pytest.raises(Forbidden, match="Card number"):
        review_rules.set_rules(admin, project, {"card": "flag"})

    form = sign_in("admin", project).get(url("review_rules")).context["form"]
    assert [value for value, _ in form.fields["card"].choices] == ["redact", "refuse"]


def test_an_apps_address_key_lets_nothing_but_addresses_past_the_projects_rules(app):
    review_rules.set_rules(COMMAND, app.project, {"card": "refuse", "email": "refuse"})
    configure(as_role("admin", app), app, email_key="notes")

    MemoryFactory(tenant=app, metadata={"notes": "alice@example.com"})
    with pytest.raises(Invalid, match="Card number"):
        MemoryFactory(tenant=app, metadata={"notes": CARD})


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_partner_removes_only_its_own_retention_rules(sign_in, app, upgraded):
    partner = as_role("admin", app)
    own, imposed = retention.add_rule(partner, app, {"age_days": 9}), retention.add_rule(COMMAND, app, {"age_days": 30})
    if upgraded:
        upgrade()

    retention.remove_rule(partner, own.pk)
    with pytest.raises(Forbidden, match="higher role"):
        retention.remove_rule(partner, imposed.pk)
    assert "Remove rule" not in sign_in("admin", app).get(url("retention_rule", imposed.pk)).text

    deletion.purge_tenant(COMMAND, app)
    assert not retention.get_active_rules().exists()


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_orgs_admin_cannot_drop_the_approval_that_an_operator_asked_for(app, upgraded):
    plans.set_approval(COMMAND, app.org, required=True)
    if upgraded:
        upgrade()

    with pytest.raises(Forbidden, match="higher role"):
        plans.set_approval(as_role("admin", app.org), app.org, required=False)
    assert plans.requires_approval(app.org)
