"""Admits an MCP request, and hands it to the official SDK."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from memadmin.api.arguments import read_body
from memadmin.api.auth import AgentRequest
from memadmin.core.errors import Forbidden, Invalid


@require_POST
def serve_mcp(request: AgentRequest) -> HttpResponse:
    from memadmin.api.mcp import server  # The SDK takes a second and 40 MB to load, and many never use it.

    origin = request.headers.get("Origin")
    if origin is not None and origin.lower() != f"{request.scheme}://{request.get_host()}".lower():
        raise Forbidden("MCP takes no calls from a page on another origin.", code="other_origin")
    if request.GET:
        raise Invalid("MCP takes no query. To keep a key to one person, issue one that is confined to them.")
    return server.answer(request, read_body(request))
