import pytest
from oidc_provider_mock import run_server_in_thread

from tests.tenants.sso.steps import TenantProvider


@pytest.fixture(scope="module")
def issuer():
    """oidc-provider-mock, an OpenID provider built on Authlib, on loopback."""
    options = {"require_client_registration": True, "require_nonce": True}
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(**options) as server:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        yield f"http://localhost:{server.server_port}"


@pytest.fixture
def loopback(settings):
    settings.PRIVATE_HOSTS = ["localhost"]


@pytest.fixture
def owner(sign_in, app):
    return sign_in("admin", app.org)


@pytest.fixture
def provider(loopback, issuer, owner, app):
    provider = TenantProvider(issuer, owner, app)
    provider.map("care", "support")
    return provider
