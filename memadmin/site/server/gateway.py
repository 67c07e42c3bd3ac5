"""Runs Django on a pool of threads, behind an event loop that does all the waiting for clients and for turns.

Granian's own WSGI mode reads a body on the request's thread, with no time-out, and hands out threads first come, first
served. Django's ASGI handler makes a thread, and so a database connection, for each request.
"""

import asyncio
import hashlib
import logging
import re
import sys
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote

from django.conf import settings
from django.http import parse_cookie

from memadmin.core import limits
from memadmin.core.db.engines.sqlite import write_queue
from memadmin.core.errors import Problem
from memadmin.core.outages import detect_outage
from memadmin.core.web.server_notes import REFUSAL_KEY, TENANT_KEY
from memadmin.site.server.fair_share import FairShare
from memadmin.site.server.slow_clients import Message, Receive, Send, Stream, receive_body

logger = logging.getLogger(__name__)

PROBE_THREADS = 3
PIECE_BYTES = 64 * limits.KIB
CPU_PER_RESULT = 0.0003  # In seconds. It marks a costly call before any of its kind has been measured.

_PROBES = {"/healthz", "/readyz", "/metrics"}
_RESULT_COUNT = re.compile(rb'\b(?:top_k|topK|limit|page_size)(?:"\s*:\s*"?|=)(\d{1,9})')

Environ = dict[str, Any]


@dataclass
class _Answer:
    start: Message = field(default_factory=dict)
    rest: bytes = b""  # All of the body, unless its beginning has been streamed.
    cpu: float = 0

    def start_response(self, status: str, headers: list[tuple[str, str]]) -> None:
        encoded = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
        self.start = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}


class Gateway:
    """An ASGI application that serves a WSGI one."""

    def __init__(self, application: Callable[..., Any], threads: int) -> None:
        self._application = application
        self._share = FairShare(threads)
        self._pool = ThreadPoolExecutor(threads, "request")
        # Probes and refusals have threads of their own, so that both are answered when all others are taken.
        self._probe_pool = ThreadPoolExecutor(PROBE_THREADS, "probe")
        self._refusal_pool = ThreadPoolExecutor(1, "refusal")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        stream = Stream(receive, send)
        with SpooledTemporaryFile(4 * PIECE_BYTES) as body:
            environ = build_environ(scope, body)
            try:
                await _load_body(environ, receive)
                answer = await self._run_in_turn(environ, stream)
            except Problem as problem:
                environ[REFUSAL_KEY] = problem
                answer = await self._run(self._refusal_pool, environ, stream)
        if stream.has_begun:
            await stream.finish(answer.rest)
        else:
            await send(answer.start)
            await send({"type": "http.response.body", "body": answer.rest})

    async def _run_in_turn(self, environ: Environ, stream: Stream) -> _Answer:
        if environ["PATH_INFO"] in _PROBES:
            return await self._run(self._probe_pool, environ, stream)
        turn = await self._share.acquire(identify_caller(environ), estimate_cost(environ))
        self._report_crowding()
        answer = _Answer()
        try:
            answer = await self._run(self._pool, environ, stream)
        finally:
            self._share.release(turn, cpu=answer.cpu, path=environ.get(TENANT_KEY))
            self._report_crowding()
        return answer

    def _report_crowding(self) -> None:
        if self._share.is_crowded:
            write_queue.is_crowded.set()
        else:
            write_queue.is_crowded.clear()

    async def _run(self, pool: ThreadPoolExecutor, environ: Environ, stream: Stream) -> _Answer:
        return await asyncio.get_running_loop().run_in_executor(pool, self._call_application, environ, stream)

    def _call_application(self, environ: Environ, stream: Stream) -> _Answer:
        started = time.thread_time()
        answer = _Answer()
        with closing(self._application(environ, answer.start_response)) as response:
            answer.rest = _stream_response(response, answer.start, stream) if response.streaming else response.content
        answer.cpu = time.thread_time() - started
        return answer


def build_environ(scope: Message, body: IO[bytes]) -> Environ:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(scope["raw_path"], "latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": body,
        "wsgi.errors": sys.stderr,
    }
    for raw_name, raw_value in scope["headers"]:
        if b"_" in raw_name:  # It could pass for a header that the proxy sets.
            continue
        name = raw_name.decode("latin-1").upper().replace("-", "_")
        key = name if name in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{name}"
        value = raw_value.decode("latin-1")
        if key in environ and key.startswith("HTTP_"):
            value = environ[key] + ("; " if name == "COOKIE" else ",") + value
        environ[key] = value
    return environ


def identify_caller(environ: Environ) -> Hashable:
    """Return a digest of the request's key or session, or else its address."""
    if environ["PATH_INFO"].startswith(settings.STATIC_URL):
        return settings.STATIC_URL
    cookies = parse_cookie(environ.get("HTTP_COOKIE", ""))
    credentials = environ.get("HTTP_AUTHORIZATION"), cookies.get(settings.SESSION_COOKIE_NAME)
    if not any(credentials):
        return str(environ["REMOTE_ADDR"])
    return hashlib.sha256(ascii(credentials).encode()).digest()


def estimate_cost(environ: Environ) -> float:
    """Guess a request's CPU time from how many results it asks for. It only orders the queue, so it may be wrong."""
    body = environ["wsgi.input"]
    match = _RESULT_COUNT.search(environ["QUERY_STRING"].encode("latin-1") + b" " + body.read(PIECE_BYTES))
    body.seek(0)
    return min(int(match[1]), limits.ITEMS) * CPU_PER_RESULT if match else 0


async def _load_body(environ: Environ, receive: Receive) -> None:
    """Receive the whole body, and give it a length. Of one that is too large, Django gets only that, and refuses it."""
    size = int(environ.get("CONTENT_LENGTH", 0))
    is_chunked = "HTTP_TRANSFER_ENCODING" in environ
    if not size and not is_chunked:
        return
    is_upload = environ.get("CONTENT_TYPE", "").lower().startswith("multipart/form-data")
    limit = limits.UPLOAD_BYTES + 64 * limits.KIB if is_upload else limits.BODY_BYTES  # With room for the other fields.
    body = environ["wsgi.input"]
    try:
        if size <= limit:
            size = await receive_body(receive, body, limit)
        body.seek(0)
    except OSError as error:
        raise detect_outage(error) or error from None
    if size > limit:
        body.truncate()
    environ["CONTENT_LENGTH"] = str(size)
    environ.pop("HTTP_TRANSFER_ENCODING", None)


def _stream_response(response: Any, start: Message, stream: Stream) -> bytes:
    """Send a streamed answer in large pieces, and return what is left to send."""
    pending = bytearray()
    try:
        for part in response:
            pending += part
            if len(pending) >= PIECE_BYTES:
                if not stream.write(start, bytes(pending)):
                    return Stream.CUT_SHORT
                pending.clear()
    except Exception:
        if not stream.has_begun:
            raise
        logger.exception("A streamed answer failed.")
        return Stream.CUT_SHORT
    return bytes(pending)
