import pytest
from oidc_provider_mock import run_server_in_thread


@pytest.fixture(scope="module")
def issuer():
    """oidc-provider-mock, an OpenID provider built on Authlib, on loopback."""
    options = {"require_client_registration": True, "require_nonce": True}
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(**options) as server:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        yield f"http://localhost:{server.server_port}"
