import math

import pytest

from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.privacy.retention import rules
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import filled, find, stored, url
from tests.site.tenant_admin.steps import call, count_all, fresh


def test_an_org_a_project_and_an_app_are_created_by_name(sign_in):
    operator = sign_in()
    for parent, name in (("/", "Café Noir"), ("cafe-noir", "Help desk"), ("cafe-noir/help-desk", "Web")):
        operator.post(url("new_tenant"), {"parent": parent, "name": name})

    assert [each.name for each in Tenant.objects.get(path="cafe-noir/help-desk/web").lineage] == [
        *("Café Noir", "Help desk", "Web")
    ]


@pytest.mark.parametrize(
    ("name", "slug", "said"),
    [("WEB", "", "already has"), ("x", "Web", "already has"), ("x", "a/b", "An id starts")],
)
def test_an_id_that_is_taken_or_unusable_is_refused(sign_in, app, name, slug, said):
    response = sign_in().post(url("new_partner"), {"parent": "acme/bot", "name": name, "slug": slug})

    assert said in response.context["form"].errors["slug"][0]
    assert Tenant.objects.count() == 3


def test_renaming_touches_no_key_memory_or_chain(sign_in, app):
    memory, token = MemoryFactory(tenant=app), issue_key(COMMAND, app, agent="bot")

    sign_in("admin", app).post(url("tenant", app.pk), {"name": "Web shop", "undo_days": "3"})

    assert (fresh(app).name, fresh(app).undo_days, fresh(app).path) == ("Web shop", 3, app.path)
    assert (call(token).status_code, stored(memory)) == (200, memory)


def test_limits_are_set_only_from_above(sign_in, app, project):
    sign_in("admin", project).post(url("tenant", app.pk, at=app.path), {"name": "web", "call_quota": "5"})
    sign_in("admin", app).post(url("tenant", app.pk), {"name": "Mine", "call_quota": "500"})

    assert (fresh(app).name, fresh(app).call_quota) == ("Mine", 5)


def test_a_limit_too_large_to_store_is_named(sign_in, app):
    response = sign_in().post(url("tenant", app.pk), {"name": "web", "call_quota": "9" * 30})

    assert list(response.context["form"].errors) == ["call_quota"]


def test_suspending_stops_keys_and_staff_below_and_nobody_above(sign_in, app, project, other_project):
    MemoryFactory(tenant=app, memory="Likes tea")
    token, elsewhere = (issue_key(COMMAND, each, agent="bot") for each in (app, other_project))
    partner, owner = sign_in("admin", app), sign_in("admin", app.org)

    owner.post(url("suspend_tenant", project.pk))

    assert (call(token).status_code, call(token).json()["code"], call(elsewhere).status_code) == (403, "suspended", 200)
    for route in ("home", "memories", "tenants"):
        assert "is suspended" in partner.get(url(route)).text
    assert find(owner) == ["Likes tea"]

    owner.post(url("suspend_tenant", project.pk, resume=1))

    assert (call(token).status_code, find(partner)) == (200, ["Likes tea"])
    assert Event.objects.filter(chain=project.chain, action__in=["tenant.suspended", "tenant.resumed"]).count() == 2


def test_a_role_elsewhere_outlasts_a_suspension(sign_in, app, other_app):
    MemoryFactory(tenant=app, memory="Suspended")
    MemoryFactory(tenant=other_app, memory="Open")
    sign_in("support", app, email="both@example.com")
    tree.suspend(COMMAND, app)

    assert find(sign_in("support", other_app, email="both@example.com")) == ["Open"]


def test_nobody_suspends_or_deletes_their_own_tenant(sign_in, app):
    partner = sign_in("admin", app)

    for route in ("suspend_tenant", "delete_tenant"):
        assert partner.post(url(route, app.pk), {"typed": "web"}).status_code == 403
    assert not fresh(app).is_inactive


def test_an_app_id_in_the_data_is_adopted_only_on_purpose(sign_in, project):
    MemoryFactory(tenant=project, app_id="Old_App", memory="Likes tea")
    count_all()
    operator, adopt = sign_in(), url("new_partner", parent=project.path, adopt="Old_App")
    assert adopt.replace("&", "&amp;") in operator.get(url("tenants")).text

    for route in ("new_partner", "new_tenant"):
        refused = operator.post(url(route), {"parent": project.path, "name": "New", "slug": "Old_App"})
        assert list(refused.context["form"].errors) == ["adopt"]
    operator.post(adopt, filled(operator.get(adopt), "adopt") | {"adopt": "on"})

    assert find(sign_in("viewer", Tenant.objects.get(path="acme/bot/Old_App"))) == ["Likes tea"]
    assert operator.get(url("tenants")).context["strays"] == []


def test_an_app_can_be_created_while_mem0_is_down(sign_in, project, platform, connect):
    connect(project, platform)
    platform.fail(503, times=math.inf)
    operator, asked = sign_in(), {"parent": project.path, "name": "Shop"}

    assert "Could not check" in operator.post(url("new_partner"), asked).context["form"].errors["adopt"][0]
    assert operator.post(url("new_partner"), asked | {"adopt": "on"}).status_code == 302


@pytest.mark.parametrize(("with_brand", "product_name"), [("", ""), ("on", "Web Help")])
def test_a_partner_like_another_gets_its_settings_and_nothing_of_its_people(sign_in, app, with_brand, product_name):
    TenantFactory(path=app.path, call_quota=9, undo_days=30, product_name="Web Help", host="web.example.com")
    issue_key(COMMAND, app, agent="bot", settings={"context_limit": 9, "user_id": "alice"})
    rules.add_rule(COMMAND, app, {"age_days": 90})
    sign_in("admin", app)

    sign_in().post(
        url("new_partner"), {"parent": "acme/bot", "name": "Shop", "like": app.path, "with_brand": with_brand}
    )

    shop = Tenant.objects.get(name="Shop")
    assert (shop.call_quota, shop.undo_days, shop.product_name, shop.host) == (9, 30, product_name, "")
    assert list(shop.agents.values_list("name", "context_limit", "user_id", "keys")) == [("assistant", 9, "", None)]
    assert (rules.get_active_rules().get(tenant=shop).age_days, shop.memberships.count()) == (90, 0)


@pytest.mark.parametrize(("parent", "sets"), [("acme/bot", ""), ("acme/shop", "on")])
def test_a_partner_like_another_is_as_well_protected_in_any_project(sign_in, app, parent, sets):
    TenantFactory(path="acme/shop")
    TenantFactory(path="acme/bot", masking="on", require_totp=True)
    TenantFactory(path=app.path, trace_days=0)

    sign_in().post(url("new_partner"), {"parent": parent, "name": "Twin", "like": app.path})

    twin = Tenant.objects.get(name="Twin")
    assert (twin.policy("masking"), twin.policy("require_totp"), twin.days_of_traces) == ("on", True, 0)
    assert twin.masking == sets
