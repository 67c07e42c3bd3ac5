"""Service tokens: issued, named, limited by their maker, and revoked."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.test import Client
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden
from memadmin.tenants import tree
from memadmin.tenants.models import ServiceToken
from memadmin.tenants.permissions import get_access
from memadmin.tenants.roles import Role
from memadmin.tenants.team import members
from tests.api.caller import Caller, Manager, refusals
from tests.factories import StaffFactory
from tests.pages import filled, url
from tests.privacy.conftest import stored
from tests.site.tenant_admin.steps import delete


def ask(token, path="/manage/v1/token", **headers):
    return Client().get(path, headers={"Authorization": f"Bearer {token}", **headers})


def test_add_prints_only_a_token_that_works_and_is_not_stored(run, project):
    token = run("token", "add", "siem", "--role", "Auditor", "--at", "acme", "--expires-in", 30).removesuffix("\n")
    assert ask(token).json().items() >= {"name": "siem", "role": "auditor", "tenant": "acme"}.items()
    assert token.rpartition("_")[2] not in stored()
    [line] = run("token", "list").splitlines()
    assert line.split("\t")[:5] == [token.rpartition("_")[0], "siem", "auditor", "acme", "active"]


@pytest.mark.parametrize("named_by", ["prefix", "name", "secret"])
def test_a_revoked_token_stops_at_once(run, project, named_by):
    token = Manager("admin", project).key
    run("token", "revoke", {"prefix": token.rpartition("_")[0], "name": "admin-sync", "secret": token}[named_by])
    assert (ask(token).status_code, ask(token).json()["code"]) == (401, "revoked_token")
    assert refusals() == ["revoked_token"]


def test_an_expired_token_stops(project):
    token = Manager("admin", project).key
    ServiceToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert ask(token).json()["code"] == "expired_token"


@pytest.mark.parametrize(
    "options", [["--role", "admin"], ["--role", "admin", "--at", ""], ["--role", "operator", "--at", "acme"]]
)
def test_a_role_needs_its_own_kind_of_place(run, project, options):
    with pytest.raises(CommandError):
        run("token", "add", "sync", *options)
    assert not ServiceToken.objects.exists()


def test_a_key_is_no_token_and_a_token_is_no_key(project):
    token = Manager().key
    assert ask(Caller(project).key).status_code == 401
    assert [ask(token, path).status_code for path in ("/v1/ping/", "/mcp", "/memories/")] == [401, 401, 302]


def test_a_token_never_has_more_than_its_maker(app, project):
    StaffFactory(role="admin", tenant=app)
    maker = StaffFactory(role="admin", tenant=app)
    with pytest.raises(Forbidden):
        Manager("viewer", project, maker=get_access(maker))
    token = Manager("admin", app, maker=get_access(maker))
    link = token.post("invitations", {"email": "new@example.com", "role": "admin"})["link"]
    assert Client().get(link).status_code == 200

    members.change_role(COMMAND, maker.memberships.get(), Role.AUDITOR)
    token.get("audit")
    token.get("keys", 403)
    assert Client().get(link).status_code == 404
    members.remove_roles(COMMAND, maker, tenant=None)
    assert token.get("audit", 403)["code"] == "no_role"


def test_a_suspension_stops_a_token_until_it_ends(app):
    token = Manager("admin", app)
    tree.suspend(COMMAND, app.org)
    assert token.get("keys", 403)["code"] == "suspended"
    tree.suspend(COMMAND, app.org, suspended=False)
    token.get("keys")


def test_a_deleted_tenants_token_does_not_pass_to_the_next_with_its_id(transactional_db, app):
    token = Manager("admin", app)
    delete(app)
    tree.add_tenant(COMMAND, "acme/bot/web")
    assert token.get("keys", 401)["code"] == "revoked_token"


def test_a_brands_host_knows_only_its_own_tokens(app, other_app):
    tree.configure(COMMAND, app, {"host": "memory.ladle.example"})
    statuses = [ask(Manager("admin", home).key, Host="memory.ladle.example").status_code for home in (app, other_app)]
    assert statuses == [200, 401]


def test_the_page_shows_a_token_once_and_the_log_and_the_review_name_it(sign_in, project):
    admin = sign_in("admin", project)
    form = filled(admin.get(url("tokens")), "name") | {"name": "Helpdesk <b>", "role": "privacy", "tenant": "acme/bot"}
    secret = admin.post(url("tokens"), form).context["secret"]
    assert secret not in admin.post(url("tokens"), form).text + admin.get(url("tokens")).text
    ask(secret, "/manage/v1/audit")
    label = ServiceToken.objects.get().actor.label
    assert label in [entry.actor for entry in admin.get(url("audit")).context["entries"]]
    assert f'"token","{label}","privacy","acme/bot"' in admin.post(url("access_review")).getvalue().decode()
    admin.post(url("revoke_token", ServiceToken.objects.get().prefix))
    assert ask(secret).status_code == 401
