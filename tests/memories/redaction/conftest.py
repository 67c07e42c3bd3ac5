from tests.agents.conftest import any_backend, api, app_api  # noqa: F401
