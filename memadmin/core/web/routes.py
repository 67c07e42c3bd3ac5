"""Names a request's route for the logs, the metrics and the audit log, since its path may name a person."""

from typing import Any

# Routes in this URL namespace take agents' keys, not sessions, and the API checks those itself.
API_NAMESPACE = "api"


def get_route_name(request: Any) -> str:
    """Return the route's name. A page's has no namespace, so that it stays the same if the page's feature moves."""
    match = getattr(request, "resolver_match", None)
    if not match:
        return "no route"
    return match.view_name if API_NAMESPACE in match.namespaces else match.url_name
