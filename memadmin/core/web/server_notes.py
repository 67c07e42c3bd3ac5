"""What the web server and Django tell each other about a request, under keys of the WSGI environment."""

from django.http import HttpRequest

REFUSAL_KEY = "memadmin.refusal"  # A `Problem` to answer with, in place of running the view.
TENANT_KEY = "memadmin.tenant"


def report_tenant(request: HttpRequest, path: tuple[str, ...]) -> None:
    """Say whose share of the threads this caller uses. The path begins with the org, whose share includes it."""
    request.META[TENANT_KEY] = path
