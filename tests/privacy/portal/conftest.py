from tests.api.conftest import any_backend  # noqa: F401
