"""Tenants, keys and staff through the management API. Each call, sent twice, acts once."""

import io

import pytest
from django.test import Client
from PIL import Image

from memadmin.tenants.brands.images import to_data_url
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Event
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.site.tenant_admin.steps import call, work_off


def make_logo():
    Image.new("RGB", (64, 64), "teal").save(file := io.BytesIO(), "PNG")
    return to_data_url(file.getvalue())


def go_live(admin):
    brand = {"name": "Ladle", "accent": "#0f766e", "host": "memory.ladle.example", "logo": make_logo()}
    policies = {"masking": True, "undo_days": 3, "call_quota": 1000, "review_rules": {"card": "redact"}}
    home = {"tenant": "acme/cook/ladle"}
    return (
        admin.put("tenants/acme", {"require_approval": True}),
        admin.put("tenants/acme/cook/ladle", brand | policies | {"suspended": False}),
        admin.post("keys", home | {"agent": "chef", "auto_save": True, "expires_in": 90}),
        admin.post("invitations", home | {"email": "Sam@example.com", "role": "admin"}),
        admin.post("webhooks", home | {"url": "https://ladle.example/hook", "event_types": ["alert_raised"]}),
    )


def test_one_script_takes_a_partner_live_and_a_second_run_changes_nothing(admin):
    org, app, key, invitation, webhook = go_live(admin)
    assert (app["masking"], app["in_force"]["trace_days"], app["require_approval"]) == ("on", 14, True)
    assert call(key["key"]).json()["app_id"] == "ladle"
    events = Event.objects.count()
    assert go_live(admin) == (org, app, key | {"key": None}, invitation | {"link": None}, webhook | {"secret": None})
    assert Event.objects.count() == events
    assert admin.get("tenants/acme/cook/ladle/") == app


def test_what_is_left_out_stays_and_a_null_inherits(admin):
    admin.put("tenants/acme/bot", {"name": "Bot", "undo_days": 3, "accent": "#0f766e"})
    tenant = admin.put("tenants/acme/bot", {"undo_days": None, "accent": None})
    assert (tenant["name"], tenant["undo_days"], tenant["accent"], tenant["in_force"]["undo_days"]) == (
        "Bot",
        None,
        None,
        7,
    )
    assert admin.put("tenants/acme/bot", None) == tenant


@pytest.mark.parametrize(
    "fields",
    [
        {"accent": "teal"},
        {"colour": "#0f766e"},
        {"logo": "x"},
        {"undo_days": True},
        {"name": None},
        {"require_approval": True},
    ],
)
def test_one_bad_field_leaves_nothing_made(admin, fields):
    admin.put("tenants/acme/new/app", {"product_name": "New"} | fields, 400)
    assert not Tenant.objects.filter(path__startswith="acme/new").exists()


def test_a_new_app_takes_over_memories_only_when_told_to(admin, project):
    MemoryFactory(tenant=project, app_id="old")
    assert "`adopt: true`" in admin.put("tenants/acme/bot/old", {}, 409)["detail"]
    admin.put("tenants/acme/bot/old", {"adopt": True})


def test_a_tenants_own_admin_cannot_lift_what_binds_it(admin, app):
    admin.put("tenants/acme/bot/web", {"masking": "on", "rate_limit": 10})
    own = Manager("admin", app)
    for fields in ({"masking": "off"}, {"rate_limit": None}, {"suspended": True}):
        own.put("tenants/acme/bot/web", fields, 403)
    own.delete("tenants/acme/bot/web", status=403)
    assert own.put("tenants/acme/bot/web", {"name": "Shop", "rate_limit": 10, "suspended": False})["name"] == "Shop"


def test_suspended_shuts_keys_out(admin, app):
    key = Caller(app).key
    for suspended, status in ((True, 403), (False, 200)):
        assert admin.put("tenants/acme/bot/web", {"suspended": suspended})["suspended"] is suspended
        assert call(key).status_code == status


def test_a_delete_leads_to_a_receipt_and_can_be_sent_again(transactional_db, admin, app):
    MemoryFactory(tenant=app)
    begun = admin.delete("tenants/acme/bot/web")
    assert (begun["state"], admin.delete("tenants/acme/bot/web")) == ("running", begun)
    work_off(app)
    done = admin.get(f"deletions/{begun['id']}")
    assert (done["state"], done["receipt"]["verified"], admin.delete("tenants/acme/bot/web")) == ("done", True, done)
    admin.get("tenants/acme/bot/web", 404)


def test_keys_are_listed_rotated_and_revoked(admin):
    old = admin.post("keys", {"tenant": "acme/bot", "agent": "bot", "user": "alice"})
    new = admin.post(f"keys/{old['prefix']}/rotate", {"overlap_hours": 0})
    assert admin.post(f"keys/{old['prefix']}/rotate", None) == new | {"key": None}
    assert (new["user"], call(old["key"]).status_code, call(new["key"]).status_code) == ("alice", 401, 200)
    assert admin.delete(f"keys/{new['prefix']}") == admin.delete(f"keys/{new['prefix']}")
    first = admin.get("keys?limit=1")
    last = admin.get(f"keys?limit=1&after={first['next']}")
    assert ([key["state"] for key in first["results"] + last["results"]], last["next"]) == (
        ["expired", "revoked"],
        None,
    )


def test_a_key_is_never_wider_than_was_asked(admin):
    home = {"tenant": "acme/bot", "agent": "bot"}
    admin.post("keys", home)
    assert admin.post("keys", home | {"user": "alice"})["key"]
    admin.post("keys", home | {"rate_limit": 5}, 409)
    for user in (None, "", "*"):
        admin.post("keys", home | {"user": user}, 400)


def test_staff_are_listed_changed_and_removed(admin, app):
    StaffFactory(role="support", tenant=app, email="sam@example.com")
    [role] = admin.get("staff?email=SAM@example.com")["results"]
    assert (
        admin.post("invitations", {"tenant": app.path, "email": role["email"], "role": "support"})["state"]
        == "accepted"
    )
    changed = admin.patch(f"staff/{role['id']}", {"role": "developer"})
    admin.patch(f"staff/{changed['id']}", {"role": "operator"}, 400)
    admin.delete(f"staff/{changed['id']}")
    assert admin.get("staff")["results"] == []


def test_an_invitation_can_be_withdrawn(admin):
    invited = admin.post("invitations", {"email": "sam@example.com", "role": "viewer"})
    assert admin.get("invitations")["results"] == [invited | {"link": None}]
    admin.delete(f"invitations/{invited['id']}")
    assert Client().get(invited["link"]).status_code == 404


def test_usage_is_by_month(admin, app):
    Caller(app).add("Likes tea", user_id="alice")
    [row] = admin.get("usage")["results"]
    assert (row["tenant"], row["calls"], row["writes"]) == ("acme/bot/web", 1, 1)
    assert [len(admin.get(f"usage?month={month}")["results"]) for month in (row["month"], "2020-01")] == [1, 0]
