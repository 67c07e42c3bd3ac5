"""An HTTP service on loopback that records its requests, and fails when it is told to."""

import json
import math
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

ALWAYS = math.inf


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    body: Any
    headers: Message
    content: bytes = b""

    def is_like(self, method, path):
        return method in (None, self.method) and bool(re.search(path, self.path))


class Reply(Exception):
    """An answer, which a route may raise. A body of bytes is sent as it is, and any other as JSON."""

    def __init__(self, status, body, headers=None):
        self.status, self.body, self.headers = status, body, headers or {}


@dataclass
class Fault:
    strike: Callable[[Request], Reply | None]
    method: str | None = None
    path: str = ""
    after: int = 0
    times: float = 1

    def is_due(self, request):
        if not (self.times and request.is_like(self.method, self.path)):
            return False
        self.after -= 1
        self.times -= self.after < 0
        return self.after < 0


class FakeService:
    """By itself, it answers `{}` to everything."""

    def __init__(self):
        self.requests, self._faults = [], []
        self._lock, self._mended = threading.RLock(), threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        """From now on, connections are refused."""
        self.mend()
        self._http.shutdown()
        self._http.server_close()

    def sent(self, method=None, path=""):
        return [request for request in self.requests if request.is_like(method, path)]

    def fail(self, status=503, *, body=None, retry_after=None, headers=None, done=False, **when):
        headers = (headers or {}) | ({} if retry_after is None else {"Retry-After": str(retry_after)})
        self._instead(Reply(status, {"detail": "Scripted failure."} if body is None else body, headers), done, when)

    def drop(self, *, done=False, **when):
        self._instead(None, done, when)

    def delay(self, seconds, **when):
        mended = self._mended
        self.before(lambda: mended.wait(seconds), **when)

    def before(self, action, **when):
        def strike(request):
            action()
            return self._work(request)

        self._faults.append(Fault(strike, **when))

    def mend(self):
        self._faults.clear()
        self._mended.set()
        self._mended = threading.Event()

    def answer(self, request):
        return {}

    def receive(self, request):
        with self._lock:
            self.requests.append(request)
            fault = next((fault for fault in self._faults if fault.is_due(request)), None)
        return fault.strike(request) if fault else self._work(request)

    def _instead(self, reply, done, when):
        def strike(request):
            if done:
                self._work(request)
            return reply

        self._faults.append(Fault(strike, **when))

    def _work(self, request):
        with self._lock:
            try:
                return Reply(200, json.dumps(self.answer(request)).encode(), {"Content-Type": "application/json"})
            except Reply as reply:
                return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        is_form = self.headers.get("Content-Type") == "application/x-www-form-urlencoded"
        body = dict(parse_qsl(sent.decode())) if is_form else json.loads(sent or "null")
        request = Request(self.command, url.path, query, body, self.headers, sent)
        if (reply := self.server.service.receive(request)) is None:
            return
        raw = isinstance(reply.body, bytes)
        content = reply.body if raw else json.dumps(reply.body).encode()
        headers = {"Content-Type": "text/html" if raw else "application/json", "Content-Length": str(len(content))}
        with suppress(ConnectionError):  # The caller may have stopped waiting.
            self.send_response(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

    def log_message(self, *args):
        pass
