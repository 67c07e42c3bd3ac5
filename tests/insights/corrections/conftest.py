from tests.insights.review.conftest import _bookmarks, any_backend, api  # noqa: F401
