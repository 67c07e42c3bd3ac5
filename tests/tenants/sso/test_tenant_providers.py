"""A tenant's own provider."""

from urllib.parse import urlsplit

import httpx
import pytest
from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.tenants import tree
from memadmin.tenants.models import IdentityProvider, SsoIdentity, Staff
from memadmin.tenants.signin import passwords
from memadmin.tenants.signin.links import issue_link
from tests.factories import StaffFactory, TenantFactory
from tests.pages import url
from tests.site.backup.conftest import history  # noqa: F401
from tests.site.tenant_admin.steps import delete
from tests.tenants.sso.steps import WEB, TenantProvider, opened, refusal, roles
from tests.tenants.steps import ANA, PASSWORD, act, code_for, invite, join, link_in, log_in, set_up_totp

pytestmark = [pytest.mark.filterwarnings("ignore:get_jwt_config"), pytest.mark.sql, pytest.mark.usefixtures("loopback")]


def test_a_group_gives_a_confined_account_its_role(provider, app):
    assert opened(provider.sign_in(groups=["care", "other"])) == WEB
    staff = Staff.objects.get(email=ANA)
    assert (staff.home, staff.has_usable_password(), roles()) == (app, False, ["support"])


def test_groups_are_read_at_each_sign_in_and_an_admins_grant_stays(provider, owner, app):
    provider.map("leads", "admin")
    earlier = provider.sign_in(groups=["care", "leads"])
    assert roles() == ["admin", "support"]
    provider.sign_in(groups=["care"])
    assert (roles(), earlier.get(url("staff")).status_code) == (["support"], 403)
    act(owner, Staff.objects.get(email=ANA), "add", role="viewer", tenant=app.path)
    provider.sign_in(groups=[])
    assert roles() == ["viewer"]


def test_whoever_has_left_every_group_is_refused_and_signed_out(provider):
    earlier = provider.sign_in(groups=["care"])
    assert refusal(provider.sign_in(groups=[])) == "sso_unknown"
    assert (roles(), opened(earlier)) == ([], [])


def test_a_groups_role_is_not_had_with_a_password(provider):
    provider.sign_in(groups=["care"])
    passwords.set_password(Staff.objects.get(email=ANA), PASSWORD)
    client = log_in()
    assert (client.answer.url, opened(client)) == (f"{provider.start}required/", [])


def test_removing_a_mapping_takes_its_role_at_once(provider):
    client = provider.sign_in(groups=["care"])
    provider.map("care", "support", remove="")
    assert (roles(), opened(client)) == ([], [])


def test_a_group_gives_nothing_outside_the_tenant(provider, other_app, project):
    for tenant in (other_app, project):
        assert provider.map("all", "admin", tenant).context["group_form"].errors
    assert provider.map("all", "operator").context["group_form"].errors
    assert len(IdentityProvider.objects.get().group_roles) == 1


@pytest.mark.parametrize("home", [None, "acme", "acme/bot/kiosk"])
def test_it_never_opens_an_account_that_reaches_beyond_its_tenant(provider, app, other_app, home):
    other = StaffFactory(email=ANA, role="admin", tenant=other_app)
    Staff.objects.filter(pk=other.pk).update(home=home and TenantFactory(path=home))
    assert refusal(provider.sign_in()) == "sso_unknown"
    assert opened(provider.sign_in(groups=["care"])) == WEB
    assert not other.identities.exists()


def test_an_account_goes_by_its_subject_once_it_is_bound(provider, owner):
    provider.sign_in(groups=["care"])
    assert opened(provider.sign_in(groups=["care"], email="ana.new@example.com", email_verified=False)) == WEB
    assert refusal(provider.sign_in(sub="successor", groups=["care"])) == "sso_other_subject"
    act(owner, Staff.objects.get(email=ANA), "unlink_sso")
    assert opened(provider.sign_in(sub="successor", groups=["care"])) == WEB
    assert list(SsoIdentity.objects.values_list("subject", flat=True)) == ["successor"]


def test_an_unverified_address_binds_nothing(provider, owner, app):
    join(owner, app)
    assert refusal(provider.sign_in(email_verified=False, groups=["care"])) == "sso_unverified"
    assert opened(provider.sign_in()) == WEB


def test_an_untested_provider_signs_nobody_in_and_a_test_gives_no_role(issuer, owner, app):
    provider = TenantProvider(issuer, owner, app, tested=False)
    provider.map("care", "support")
    assert (Client().get(provider.start).status_code, provider.post("sso_rule", require="").status_code) == (404, 409)
    assert "xms_edov" in provider.test(email_verified=False).text
    assert Client().get(provider.start, {"test": "made-up"}).status_code == 403
    assert IdentityProvider.objects.get().tested_at is None
    assert "Support at web" in provider.test(groups=["care"]).text
    assert (roles(), bool(IdentityProvider.objects.get().tested_at)) == ([], True)


def test_another_issuer_or_client_needs_a_secret_and_starts_afresh(provider):
    client = provider.sign_in(groups=["care"])
    assert "never sent" in provider.save(issuer="https://id.example.com", secret="").text
    assert provider.save(secret="").status_code == 302
    assert opened(client) == WEB
    provider.save(client_id="another")
    assert (roles(), opened(client), SsoIdentity.objects.count()) == ([], [], 0)
    assert IdentityProvider.objects.get().tested_at is None


def test_the_secret_is_neither_stored_in_clear_nor_shown(provider):
    secret = provider.fields["secret"]
    assert secret not in repr(list(IdentityProvider.objects.values())) + provider.settings().text


def test_a_private_address_is_not_called_unless_an_operator_allows_it(provider, settings):
    settings.PRIVATE_HOSTS = []
    assert "private or loopback" in Client().get(provider.start).text
    assert provider.save().context["form"].errors == {"issuer": ["Write the issuer like https://id.example.com."]}


def test_one_providers_code_is_never_sent_to_another(provider, issuer, owner, other_app):
    other = TenantProvider(issuer, owner, other_app)
    client = Client()
    state = httpx.URL(client.get(other.start).url).params["state"]
    code = httpx.URL(provider.visit(Client(), groups=["care"])).params["code"]
    client.answer = client.get(f"{provider.start}return/", {"state": state, "code": code})
    assert refusal(client) == "sso_state"


def test_it_does_not_skip_the_second_step(provider):
    secret, _ = set_up_totp(provider.sign_in(groups=["care"]))
    client = provider.sign_in(groups=["care"])
    assert opened(client) == []
    client.post(url("sign_in_code"), {"code": code_for(secret, 1)})
    assert opened(client) == WEB


def test_a_suspended_tenants_provider_makes_no_account(provider, app):
    tree.suspend(COMMAND, app)
    assert (refusal(provider.sign_in(groups=["care"])), roles()) == ("suspended", [])


@pytest.mark.django_db(transaction=True)
def test_a_deleted_tenant_takes_its_provider_along(provider, app):
    provider.sign_in(groups=["care"])
    delete(app)
    assert (IdentityProvider.objects.count(), SsoIdentity.objects.count()) == (0, 0)


def test_requiring_it_ends_passwords_and_their_sessions_there_alone(provider, owner, app, other_app):
    confined = join(owner, app)
    both = StaffFactory(email="bea@example.com", role="viewer", tenant=app)
    StaffFactory(email=both.email, role="viewer", tenant=other_app)
    passwords.set_password(both, PASSWORD)
    assert [staff.email for staff in provider.settings().context["unvouched"]] == [both.email]

    provider.post("sso_rule", require="")

    assert confined.get(url("people")).url == f"{provider.start}required/?next=/people/"
    assert (opened(confined), opened(log_in()), opened(log_in(both.email))) == ([], [], [other_app.path])
    assert opened(provider.sign_in()) == WEB
    assert app.path in opened(owner)
    provider.post("sso_rule")
    assert opened(log_in()) == WEB


def test_an_operators_link_recovers_and_an_admins_reset_link_does_not(provider, owner, app):
    staff = join(owner, app).staff
    provider.post("sso_rule", require="")
    client = Client()
    client.post(link_in(act(owner, staff, "reset").text), {"password1": PASSWORD, "password2": PASSWORD})
    assert opened(client) == []
    client.post(urlsplit(issue_link(COMMAND, staff)).path)
    assert opened(client) == WEB


def test_an_admin_cannot_lock_themselves_out_or_lift_a_rule_from_above(provider, owner, app):
    own_admin = join(owner, app, role="admin")
    assert provider.post("sso_rule", by=own_admin, require="").status_code == 409
    own_admin = provider.sign_in()
    assert provider.post("sso_rule", by=own_admin, require="").status_code == 302
    assert provider.post("sso_remove", by=own_admin).status_code == 409
    provider.post("sso_rule", require="")
    assert provider.post("sso_rule", by=own_admin).status_code == 403


def test_an_apps_provider_does_not_stand_in_for_the_one_that_its_org_requires(provider, issuer, sign_in, app):
    orgs = TenantProvider(issuer, sign_in(), app.org)
    orgs.map("care", "viewer", app)
    provider.sign_in(groups=["care"])
    client = Client()
    begun = provider.visit(client, groups=["care"])
    orgs.post("sso_rule", require="")
    client.answer = client.get(begun)
    assert (refusal(client), Client().get(provider.start).status_code, roles()) == ("sso_overruled", 403, [])
    assert opened(orgs.sign_in(groups=["care"])) == WEB
    assert opened(orgs.sign_in(groups=["care"], email="bea@example.com", sub="bea")) == WEB


def test_where_it_is_required_an_invitation_asks_for_no_password(provider, sign_in, app):
    StaffFactory(email=ANA, role="support", tenant=app)  # An account that the provider cannot open.
    provider.post("sso_rule", require="")
    link = link_in(invite(sign_in(), app).text)
    assert "password" not in Client().get(link).text.lower()
    assert Client().post(link).url == f"{provider.start}required/"
    assert opened(provider.sign_in()) == WEB


def test_the_sign_in_page_offers_the_hosts_provider_or_the_one_last_used(issuer, owner, app, other_app):
    TenantFactory(path=other_app.path, host="memory.globex.test")
    hosted = TenantProvider(issuer, owner, other_app, host="memory.globex.test")
    plain = TenantProvider(issuer, owner, app)
    plain.map("care", "support")
    on_host = Client(HTTP_HOST=hosted.host)
    assert hosted.start in on_host.get(url("account_login")).text
    assert on_host.get(plain.start).status_code == 404
    assert Client().get(hosted.start).url.startswith(f"http://{hosted.host}")
    assert "Continue with" not in Client().get(url("account_login")).text
    client = plain.sign_in(groups=["care"])
    client.post(url("account_logout"))
    assert plain.start in client.get(url("account_login")).text


def test_a_restore_keeps_the_provider_its_rule_and_its_bindings(history, issuer, owner, app):  # noqa: F811
    join(owner, app, email="bea@example.com")
    with history.lost():
        provider = TenantProvider(issuer, owner, app)
        provider.map("care", "support")
        provider.sign_in(groups=["care"])
        provider.post("sso_rule", require="")

    history.apply()

    assert opened(log_in("bea@example.com")) == []
    assert refusal(provider.sign_in(sub="successor", groups=["care"])) == "sso_other_subject"
    assert opened(provider.sign_in(groups=["care"])) == WEB
    assert refusal(provider.sign_in(groups=[])) == "sso_unknown"


def test_a_restore_does_not_bring_a_removed_provider_back(history, provider):  # noqa: F811
    provider.sign_in(groups=["care"])
    with history.lost():
        provider.post("sso_remove")
    history.apply()
    assert (IdentityProvider.objects.count(), roles()) == (0, [])
