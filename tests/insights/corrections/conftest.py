from tests.api.conftest import any_backend, api  # noqa: F401
