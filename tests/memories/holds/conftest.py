from tests.agents.conftest import any_backend, api  # noqa: F401
