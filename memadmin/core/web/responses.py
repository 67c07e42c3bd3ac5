"""How views answer: with a whole page, with the part of it that htmx asked for, or with a file to save."""

from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django_htmx.http import push_url, replace_url

from memadmin.core.web import links


def is_htmx_target(request: HttpRequest, element_id: str) -> bool:
    htmx = getattr(request, "htmx", None)
    return bool(htmx and htmx.target == element_id and not htmx.history_restore_request)


def render_list(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Render a list page or, while someone types in its search box, only its `workspace` partial."""
    if not is_htmx_target(request, "workspace"):
        return render(request, template, context)
    # A search gets one entry in the browser's history, however many keys it took.
    set_url = replace_url if "q=" in request.headers.get("HX-Current-URL", "") else push_url
    return set_url(render(request, f"{template}#workspace", context), links.get_current_url(request))


def show_toast(request: HttpRequest, message: str, *, undo: str = "") -> None:
    """Say on the next page what was done. It travels in a cookie, so it must contain nothing personal."""
    messages.success(request, message, extra_tags=undo)


def stream_download(name: str, content_type: str, parts: Iterable[str] | Iterable[bytes]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(parts, content_type=content_type, headers=headers)
