"""Sets a tenant's provider up as its admin does, and signs in through it."""

from urllib.parse import urlsplit

import httpx
from django.test import Client

from memadmin.tenants.models import Membership
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.trail.models import Event
from tests.pages import url
from tests.tenants.steps import ANA

WEB = ["acme/bot/web"]


class TenantProvider:
    def __init__(self, issuer, admin, tenant, *, host="testserver", tested=True):
        self.admin, self.tenant, self.host = admin, tenant, host
        callback = urlsplit(self.settings().context["callback"]).path
        self.start = callback.removesuffix("return/")
        client = httpx.post(f"{issuer}/oauth2/clients", json={"redirect_uris": [f"http://{host}{callback}"]}).json()
        self.fields = {"issuer": issuer, "client_id": client["client_id"], "secret": client["client_secret"]}
        assert self.save().status_code == 302
        if tested:
            assert self.test().context["passed"]

    def settings(self):
        return self.admin.get(url("sso_settings", at=self.tenant.path))

    def post(self, route, by=None, **data):
        return (by or self.admin).post(url(route, at=self.tenant.path), data)

    def save(self, **changes):
        return self.post("sso_settings", **{"groups_claim": "groups"} | self.fields | changes)

    def map(self, group, role, tenant=None, **more):
        return self.post("sso_groups", group=group, role=role, tenant=(tenant or self.tenant).path, **more)

    def test(self, **claims):
        client = Client(HTTP_HOST=self.host)
        return client.get(self.visit(client, self.settings().context["test_url"], **claims))

    def visit(self, client, start=None, sub="ana", **claims):
        """Return the address that the provider sends the browser back to."""
        address = client.get(start or self.start).url
        user = {"email": ANA, "email_verified": True} | claims
        httpx.put(httpx.URL(address).copy_with(path=f"/users/{sub}", query=None), json=user).raise_for_status()
        back = urlsplit(httpx.post(address, data={"sub": sub}).headers["Location"])
        return f"{back.path}?{back.query}"

    def sign_in(self, **claims):
        client = Client(HTTP_HOST=self.host)
        client.answer = client.get(self.visit(client, **claims))
        return client


def opened(client):
    """The tenants that this session's own roles open."""
    response = client.get(url("security"))
    is_in = response.status_code == 200
    return [tenant.path for tenant in list_accessible_tenants(response.wsgi_request.full_access)] if is_in else []


def refusal(client):
    assert (client.answer.status_code, opened(client)) == (403, [])
    return Event.objects.latest("pk").details["code"]


def roles(email=ANA):
    return sorted(Membership.objects.filter(staff__email=email).values_list("role", flat=True))
