"""Single sign-on leaves nobody with a role that they cannot use, and no way round its rule."""

import pytest
from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.tenants import tree
from memadmin.tenants.models import IdentityProvider, Membership, Staff
from memadmin.tenants.signin import passwords
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import url
from tests.tenants.sso.steps import WEB, TenantProvider, opened, refusal, roles
from tests.tenants.steps import ANA, OTHER_PASSWORD, PASSWORD, act, invite, join, link_in, log_in

pytestmark = [pytest.mark.filterwarnings("ignore:get_jwt_config"), pytest.mark.sql]


@pytest.fixture
def orgs(loopback, issuer, sign_in, app):
    return TenantProvider(issuer, sign_in(), app.org)


@pytest.fixture
def in_two_apps(app, other_app):
    staff = StaffFactory(email=ANA, role="support", tenant=app)
    StaffFactory(email=ANA, role="support", tenant=other_app)
    passwords.set_password(staff, PASSWORD)


def choose(client, home):
    accounts = client.get(client.answer.url).context["accounts"]
    client.post(client.answer.url, {"account": next(staff.pk for staff in accounts if staff.home == home)})
    return opened(client)


def test_a_user_chooses_among_the_accounts_that_apps_and_groups_gave(orgs, sign_in, app, other_app):
    join(sign_in("admin", app), app)
    join(sign_in("admin", other_app), other_app, password=OTHER_PASSWORD)
    orgs.map("boss", "viewer")
    orgs.post("sso_rule", require="")
    assert "A new account" in orgs.test(groups=["boss"]).text
    assert choose(orgs.sign_in(groups=["boss"]), app) == WEB
    assert choose(orgs.sign_in(groups=["boss"]), other_app) == [other_app.path]
    assert "acme" in choose(orgs.sign_in(groups=["boss"]), app.org)
    client = orgs.sign_in(groups=["boss"])
    client.post(client.answer.url, {"account": StaffFactory().pk})
    assert opened(client) == []


def test_a_user_with_a_new_address_can_be_invited_back(provider, owner, app):
    provider.sign_in(groups=["care"])
    act(owner, Staff.objects.get(email=ANA), "remove_all")
    assert "for an invitation" in provider.sign_in(sub="successor", groups=["care"]).answer.text
    join(owner, app, email="ana.new@example.com")
    assert opened(provider.sign_in(email="ana.new@example.com")) == WEB


def test_a_change_of_address_does_not_open_a_colleagues_account(provider, owner, app):
    join(owner, app, email="boss@example.com", role="admin")
    provider.sign_in(groups=["care"])
    assert provider.sign_in(groups=["care"], email="boss@example.com").get(url("staff")).status_code == 403
    assert provider.sign_in(sub="boss", email="boss@example.com").get(url("staff")).status_code == 200


def test_inviting_the_new_owner_of_an_address_does_not_fix_the_former_owners_role(provider, owner, app):
    provider.sign_in(groups=["care"])
    assert invite(owner, app).context["form"].errors


def test_a_groups_role_stays_on_its_account_when_another_needs_a_new_one(orgs, sign_in, app):
    join(sign_in("admin", app), app, role="viewer")
    orgs.map("care", "support", app)
    orgs.map("boss", "viewer")
    for groups in (["care"], ["care", "boss"], ["care", "boss"]):
        orgs.sign_in(groups=groups)
        assert Membership.objects.get(role="support").staff.home == app


def test_requiring_it_keeps_the_invitations_of_those_who_lose_a_groups_role(provider, orgs, owner, app):
    provider.sign_in(groups=["care"])
    link = link_in(invite(owner, app, role="viewer").text)
    orgs.post("sso_rule", require="")
    Client().post(link)
    assert opened(orgs.sign_in()) == WEB


def test_a_role_passes_from_an_apps_provider_to_its_orgs(provider, orgs, app):
    orgs.map("care", "support", app)
    provider.sign_in(groups=["care"])
    assert opened(orgs.sign_in(groups=["care"])) == WEB
    assert opened(provider.sign_in(groups=["care"])) == WEB
    assert refusal(orgs.sign_in(groups=[])) == "sso_unknown"


def test_an_invitation_from_before_the_provider_leads_to_an_account_that_it_opens(loopback, issuer, sign_in, app):
    link = link_in(invite(sign_in(), app).text)
    provider = TenantProvider(issuer, sign_in(), app)
    provider.post("sso_rule", require="")
    Client().post(link)
    assert opened(provider.sign_in()) == WEB


def test_a_new_secret_or_claim_applies_only_once_it_has_passed_a_test(provider):
    provider.save(secret="a slip", groups_claim="teams")
    assert provider.test().status_code == 502
    assert opened(provider.sign_in(groups=["care"])) == WEB
    provider.save(secret="", groups_claim="teams")
    assert "old claim stays" in provider.test(groups=["care"]).text
    assert opened(provider.sign_in(groups=["care"])) == WEB
    assert provider.test(teams=["care"]).context["passed"]
    assert opened(provider.sign_in(teams=["care"])) == WEB
    assert not IdentityProvider.objects.get().has_untested_changes


def test_a_first_host_waits_for_a_confirmation_that_names_the_redirect_address(provider, owner, app):
    address, data = url("brand", at="acme"), {"host": "memory.acme.test"}
    page = owner.post(address, data)
    assert f"{provider.start}return/" in page.text
    assert owner.post(address, data | {"leaving": page.context["leaving"]}).status_code == 302


def test_an_operator_lets_in_the_right_account_and_can_remove_the_last_admins_provider(provider, sign_in, app, run):
    StaffFactory(email=ANA, role="viewer", tenant=app.org)
    provider.map("leads", "admin")
    provider.sign_in(groups=["leads"])
    confined = Staff.objects.get(email=ANA, home=app)
    assert act(provider.admin, confined, "let_in").status_code == 403
    for text in (act(sign_in(), confined, "let_in").text, run("staff", "link", ANA, "--at", app.path)):
        client = Client()
        client.post(link_in(text))
        assert opened(client) == WEB
    assert provider.post("sso_remove", by=sign_in()).status_code == 302
    assert roles() == ["viewer"]


def test_a_session_from_a_removed_provider_cannot_require_its_successor(provider, issuer, owner, app):
    join(owner, app, role="admin")
    admin = provider.sign_in()
    provider.post("sso_remove", by=admin)
    assert TenantProvider(issuer, admin, app).post("sso_rule", require="").status_code == 409


def test_two_tabs_can_both_sign_in(provider):
    client = Client()
    returns = [provider.visit(client, groups=["care"]) for _ in range(2)]
    assert [client.get(address).status_code for address in (*returns, returns[0])] == [302, 302, 403]


def test_a_password_that_opens_another_app_is_pointed_to_the_provider(provider, in_two_apps, app, other_app):
    provider.post("sso_rule", require="")
    client = log_in()
    assert client.get(url("people", at=app.path)).url.startswith(f"{provider.start}required/")
    assert opened(client) == [other_app.path]
    tree.configure(COMMAND, app, {"host": "memory.web.test"})
    answer = Client(HTTP_HOST="memory.web.test").post(url("account_login"), {"login": ANA, "password": PASSWORD})
    assert answer.url == f"{provider.start}required/"


def test_a_password_cannot_finish_or_undo_a_bulk_act_where_it_no_longer_counts(provider, in_two_apps, app):
    client = log_in()
    memories = [MemoryFactory(tenant=app, memory=text) for text in ("Likes tea", "Has a cat")]
    done, draft = (client.post(url("draft_batch"), {"kind": "delete", "memory": one.handle}).url for one in memories)
    assert client.post(done, {"reason": "wrong"}).status_code == 302
    provider.post("sso_rule", require="")
    assert client.post(draft, {"reason": "wrong"}).status_code == 403
    assert client.post(f"{done}undo/").status_code == 403
