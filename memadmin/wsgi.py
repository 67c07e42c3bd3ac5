"""The WSGI application."""

import io
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse

from memadmin.core import limits

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memadmin.settings")
_django = get_wsgi_application()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    if not environ.get("CONTENT_LENGTH") and "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
        measure_body(environ)
    response: Any = _django(environ, start_response)
    if not isinstance(response, HttpResponse):
        return response
    with closing(response):
        return [response.content]  # Granian sends a list at once, and streams anything else.


def measure_body(environ: dict[str, Any]) -> None:
    """Give a chunked body a length, without which Django reads it as empty."""
    body = bytearray()
    while len(body) <= limits.BODY_BYTES and (piece := environ["wsgi.input"].read(64 * limits.KIB)):
        body += piece
    # Django refuses a body by its length. The start of one that is too large must not pass for the whole.
    environ["CONTENT_LENGTH"] = str(len(body))
    environ["wsgi.input"] = io.BytesIO(body if len(body) <= limits.BODY_BYTES else b"")
