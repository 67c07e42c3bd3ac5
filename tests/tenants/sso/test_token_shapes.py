"""Tokens in the shapes that Microsoft Entra ID, Google and Okta document. The values are made up."""

import pytest
from django.test import Client
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.tenants.models import IdentityProvider, Membership
from memadmin.tenants.roles import Role
from memadmin.tenants.sso import providers
from memadmin.trail.models import Event
from tests.factories import StaffFactory
from tests.fakes.oidc import CLIENT, SECRET, FakeProvider
from tests.pages import url
from tests.tenants.sso.steps import opened
from tests.tenants.steps import ANA

GROUP = "3f1c9a52-7b0e-4d6a-9c11-5e8d2b7a4f60"
AS_TYPED = GROUP.upper()
ENTRA = {
    "header": {
        "typ": "JWT",
        "x5t": "first",
        "nonce": "n" * 43,
        "rh": "r" * 300,
        "xms_hd_tid": GROUP,
        "x5c": ["A" * 4000],
    },
    "key": {
        "x5t": "first",
        "x5c": ["A" * 1000],
        "issuer": "https://login.example/tid/v2.0",
        "cloud_instance_name": "x",
    },
    "claims": {
        "sub": "AAAAAAAAAAAAAAAAAAAAAJ4q-kMh1_vXo0cGm2aYw7E",
        "tid": GROUP,
        "oid": GROUP,
        "ver": "2.0",
        "aio": "a" * 900,
        "email": "Ana@Example.com",
        "xms_edov": True,
        "groups": [GROUP, *(f"{number:08}{GROUP[8:]}" for number in range(199))],
    },
    "userinfo": {"sub": "AAAAAAAAAAAAAAAAAAAAAJ4q-kMh1_vXo0cGm2aYw7E", "email": ANA},
}
GOOGLE = {
    "header": {"typ": "JWT"},
    "claims": {"sub": "104729385610293847561", "azp": CLIENT, "at_hash": "x", "hd": "example.com"}
    | {"email": ANA, "email_verified": True},
}
OKTA = {
    "scopes": ("openid", "email", "profile", "groups"),
    "claims": {"sub": "00u7kq2madeup", "ver": 1, "amr": ["pwd"], "idp": "00o1", "jti": "ID.x", "email": ANA},
    "userinfo": {"sub": "00u7kq2madeup", "email": ANA, "email_verified": True, "groups": ["Everyone", GROUP]},
}


@pytest.fixture
def sign_on(settings, app):
    settings.PRIVATE_HOSTS = ["127.0.0.1"]

    def sign_on(shape, *, groups_claim="groups", group=AS_TYPED, without=(), **changes):
        claims = {name: value for name, value in (shape["claims"] | changes).items() if name not in without}
        with FakeProvider(**shape | {"claims": claims}) as fake:
            fields = {"issuer": fake.url, "client_id": CLIENT, "secret": SECRET, "groups_claim": groups_claim}
            slug = providers.save_provider(COMMAND, app, **fields).slug
            providers.add_group_role(COMMAND, app, providers.GroupRole(group, Role.SUPPORT, app))
            IdentityProvider.objects.update(tested_at=timezone.now())
            client = Client()
            query = fake.authorize(client.get(url("tenant_sso_start", slug)).url)
            client.get(url("tenant_sso_return", slug), query)
        return opened(client) or Event.objects.latest("pk").details["code"]

    return sign_on


@pytest.mark.parametrize("verified", [True, "1"])
def test_entra_signs_in_with_no_email_verified_and_a_large_unknown_header(sign_on, app, verified):
    assert sign_on(ENTRA, xms_edov=verified) == [app.path]


def test_a_key_of_an_unknown_kind_and_an_odd_group_are_passed_over(sign_on, app, monkeypatch):
    def answer(fake, request, usual=FakeProvider.answer):
        body = usual(fake, request)
        if "keys" in body:
            body["keys"].append({"kty": "EC", "crv": "BP-256", "x": "AA", "y": "AA", "kid": "odd"})
        return body

    monkeypatch.setattr(FakeProvider, "answer", answer)
    assert sign_on(ENTRA, groups=["\ud800", GROUP]) == [app.path]


def test_entras_app_roles_serve_as_groups(sign_on, app):
    assert sign_on(ENTRA, groups_claim="roles", group="Care", roles=["Care"]) == [app.path]


@pytest.mark.parametrize(
    "changes", [{"xms_edov": False}, {"without": ["xms_edov"]}, {"email_verified": False}, {"email": "nope"}]
)
def test_an_address_that_entra_does_not_vouch_for_is_refused(sign_on, changes):
    assert sign_on(ENTRA, **changes) == "sso_unverified"


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_too_many_groups_is_not_taken_for_none(sign_on, overage):
    assert sign_on(ENTRA, without=["groups"], **overage) == "sso_groups"


def test_googles_workspace_domain_serves_as_a_group(sign_on, app):
    assert sign_on(GOOGLE, groups_claim="hd", group="example.com") == [app.path]


def test_any_other_google_account_gets_nothing(sign_on):
    assert sign_on(GOOGLE, groups_claim="hd", group="example.com", without=["hd"]) == "sso_unknown"
    assert not Membership.objects.exists()


def test_oktas_thin_token_is_filled_in_from_userinfo(sign_on, app):
    assert sign_on(OKTA) == [app.path]


def test_userinfo_about_someone_else_counts_for_nothing(sign_on):
    assert sign_on(OKTA, sub="00uanother") == "sso_unverified"


@pytest.mark.parametrize(
    "changes",
    [
        {"iss": "https://id.example.com"},
        {"aud": "other"},
        {"azp": "other"},
        {"exp": 1},
        {"nonce": "x"},
        {"sub": 7},
        {"sub": ""},
    ],
)
def test_a_token_that_is_not_for_this_sign_on_is_refused(sign_on, changes):
    assert sign_on(ENTRA, **changes) == "sso_token"


@pytest.mark.parametrize("header", [{"alg": "none"}, {"alg": "HS256"}, {"crit": ["rh"], "rh": "x"}])
def test_a_header_cannot_weaken_the_check(sign_on, header):
    assert sign_on(ENTRA | {"header": header}) == "sso_token"


def test_entra_works_as_the_installations_provider_too(settings, client, app):
    StaffFactory(email=ANA, role="support", tenant=app)
    with FakeProvider(**ENTRA) as fake:
        settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = fake.url, CLIENT, SECRET
        client.get(url("sso_return"), fake.authorize(client.get(url("sso_start")).url))
    assert opened(client) == [app.path]
