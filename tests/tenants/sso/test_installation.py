"""The provider that the operator's settings name."""

from urllib.parse import urlsplit

import httpx
import pytest
from django.test import Client
from joserfc.jwk import RSAKey

from memadmin.core.web.links import replace_params
from memadmin.tenants.models import Membership, Staff
from memadmin.tenants.sso import oidc
from memadmin.trail.models import Event
from tests.factories import TenantFactory
from tests.pages import Page, url
from tests.tenants.steps import ANA, join, reach, set_up_totp

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config")  # Between the provider and Authlib.

HOST = "memory.globex.test"
CALLBACKS = [f"http://{host}/sign-in/sso/return/" for host in ("testserver", HOST)]


@pytest.fixture(autouse=True)
def ana(issuer, settings, sign_in, app):
    client = httpx.post(f"{issuer}/oauth2/clients", json={"redirect_uris": CALLBACKS}).json()
    settings.OIDC_ISSUER = issuer
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = client["client_id"], client["client_secret"]
    return sign_in("support", app, email=ANA)


def visit_provider(client, claims=None, form=None, **query):
    """Returns the address that the provider sends the browser back to."""
    address = client.get(url("sso_start", **query)).url
    person = claims or {"email": "Ana@Example.com", "email_verified": True}
    httpx.put(httpx.URL(address).copy_with(path="/users/someone", query=None), json=person).raise_for_status()
    back = urlsplit(httpx.post(address, data=form or {"sub": "someone"}).headers["Location"])
    return f"{back.path}?{back.query}"


def refusal(client, back):
    assert (client.get(back).status_code, reach(client)) == (403, [])
    return Event.objects.latest("pk").details["code"]


def test_a_verified_address_signs_in_and_goes_where_it_wanted(client, app):
    start = url("sso_start", next="/people/")
    assert ("a", {"class": "button", "href": start}) in Page(client.get(url("account_login", next="/people/"))).elements
    assert client.get(visit_provider(client, next="/people/")).url == "/people/"
    assert Event.objects.latest("pk").details == {"route": "sso_return"}
    assert reach(client) == [app.path]


@pytest.mark.parametrize(
    ("claims", "code"),
    [
        ({"email": ANA, "email_verified": False}, "sso_unverified"),
        ({"email": ANA}, "sso_unverified"),
        ({"email_verified": True}, "sso_unverified"),
        ({"email": "eve@example.com", "email_verified": True}, "sso_unknown"),
    ],
)
def test_nobody_else_gets_in_or_gets_an_account(client, claims, code):
    assert refusal(client, visit_provider(client, claims)) == code
    assert Staff.objects.count() == 1


def test_removed_staff_stay_out(client, ana):
    ana.staff.memberships.all().delete()
    assert refusal(client, visit_provider(client)) == "sso_unknown"


def test_saying_no_at_the_provider_signs_nobody_in(client):
    assert client.get(visit_provider(client, form={"action": "deny"})).status_code == 403


def test_a_return_works_only_in_the_browser_that_started_it(client):
    back = visit_provider(client)
    assert refusal(Client(), back) == "sso_state"
    assert client.get(replace_params(back, state="anöther")).status_code == 403


def test_a_code_from_another_sign_on_is_refused_by_its_nonce(client):
    theirs, ours = (httpx.URL(visit_provider(each)).params for each in (Client(), client))
    assert refusal(client, url("sso_return", state=ours["state"], code=theirs["code"])) == "sso_token"


def test_a_token_that_the_providers_keys_did_not_sign_is_refused(client, monkeypatch):
    def other_keys(client, address, call=oidc._call, **options):
        answer = call(client, address, **options)
        for key in answer.get("keys", []):
            key["n"] = RSAKey.generate_key(2048).as_dict()["n"]
        return answer

    monkeypatch.setattr(oidc, "_call", other_keys)
    assert refusal(client, visit_provider(client)) == "sso_token"


def test_a_wrong_client_secret_names_the_setting(client, settings):
    settings.OIDC_CLIENT_SECRET = "wrong"
    answer = client.get(visit_provider(client))
    assert (answer.status_code, "MEMADMIN_OIDC_" in answer.text, reach(client)) == (502, True, [])


def test_it_does_not_skip_the_second_step(client, ana):
    set_up_totp(ana)
    assert (client.get(visit_provider(client)).url, reach(client)) == (url("sign_in_code"), [])


@pytest.fixture
def visitor(app):
    """A browser on the host of the app's brand."""
    TenantFactory(path=app.path, host=HOST)
    return Client(HTTP_HOST=HOST)


def test_a_brands_host_opens_no_account_that_can_hold_roles_elsewhere(visitor):
    assert refusal(visitor, visit_provider(visitor)) == "sso_other_host"


def test_a_sign_on_that_began_on_a_brands_host_cannot_end_on_ours(visitor):
    back = visit_provider(visitor)
    visitor.defaults["HTTP_HOST"] = "testserver"
    assert refusal(visitor, back) == "sso_state"


def test_a_brands_host_opens_its_own_among_several_accounts(visitor, admin, rival, app, other_app):
    join(rival, other_app, role="viewer")
    join(admin, app, role="viewer")
    visitor.get(visit_provider(visitor))
    assert visitor.get(url("security")).wsgi_request.user.home == app


def test_an_account_that_a_tenants_provider_made_does_not_stand_in_the_way(client, ana, app, other_app):
    Staff.objects.filter(email=ANA).update(home=app)
    shadow = Staff.objects.create(email=ANA, home=other_app.org)
    Membership.objects.create(staff=shadow, role="viewer", tenant=other_app, sso_tenant=other_app.org)
    client.get(visit_provider(client))
    assert reach(client) == [app.path]
