from tests.api.conftest import any_backend, api, app_api  # noqa: F401
