import asyncio
import itertools
import json
import logging
import threading

import pytest
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpResponse, StreamingHttpResponse

from memadmin.core import limits
from memadmin.core.web.server_notes import REFUSAL_KEY
from memadmin.site.server import fair_share, slow_clients
from memadmin.site.server.gateway import PIECE_BYTES, Gateway
from memadmin.site.server.slow_clients import Patience, Stream
from memadmin.site.server.web import keep_frames_only

CHUNKED = {"transfer-encoding": "chunked"}
UPLOAD = {"content-type": "multipart/form-data; boundary=x"}


class Call:
    """One request, as the server passes it on. After its pieces the client is silent, or says that it has ended."""

    def __init__(self, path="/", *, pieces=(), ends=True, headers=None, query=""):
        self.scope = {
            **{"method": "POST", "raw_path": path.encode(), "query_string": query.encode(), "scheme": "http"},
            **{"server": ("localhost", "80"), "client": ("127.0.0.1", "1"), "http_version": "1.1"},
            "headers": [(name.encode(), str(value).encode()) for name, value in (headers or {}).items()],
        }
        messages = ({"type": "http.request", "body": piece, "more_body": True} for piece in pieces)
        self.messages = itertools.chain(messages, [{"type": "http.request"}] if ends else [])
        self.body = b""
        self.is_reading = asyncio.Event()
        self.is_reading.set()

    async def receive(self):
        return next(self.messages, None) or await asyncio.Future()

    async def send(self, message):
        if "status" in message:
            self.status, self.headers = message["status"], dict(message["headers"])
        else:
            await self.is_reading.wait()
            self.body += message["body"]

    async def run(self, gateway):
        await gateway(self.scope, self.receive, self.send)
        return self


def serve(view):
    def application(environ, start_response):
        response = WSGIHandler().get_response(WSGIRequest(environ)) if REFUSAL_KEY in environ else view(environ)
        start_response(str(response.status_code), list(response.items()))
        return response

    return Gateway(application, 2)


def measure(environ):
    return HttpResponse(f"{environ['CONTENT_LENGTH']} {len(environ['wsgi.input'].read())}")


@pytest.mark.parametrize("size", [0, 1, limits.BODY_BYTES])
def test_a_chunked_body_within_the_limit_arrives_whole(size):
    call = asyncio.run(Call(pieces=[b"x" * size], headers=CHUNKED).run(serve(measure)))
    assert call.body.decode() == f"{size} {size}"


@pytest.mark.parametrize("headers", [CHUNKED, {"content-length": limits.BODY_BYTES + 1}])
def test_of_a_body_over_the_limit_only_a_length_is_passed_on(headers):
    call = asyncio.run(Call(pieces=itertools.repeat(b"x" * PIECE_BYTES), headers=headers).run(serve(measure)))
    length, received = map(int, call.body.split())
    assert (length > limits.BODY_BYTES, received) == (True, 0)


def test_an_upload_may_be_larger_than_other_bodies():
    size = 2 * limits.BODY_BYTES
    call = Call(pieces=[b"x" * limits.BODY_BYTES] * 2, headers=UPLOAD | {"content-length": size})
    assert asyncio.run(call.run(serve(measure))).body.decode() == f"{size} {size}"


def test_a_body_that_stops_arriving_gets_a_408(monkeypatch):
    monkeypatch.setattr(slow_clients, "PATIENCE_SECONDS", 0.01)
    call = Call("/v1/memories/", pieces=[b"{"], ends=False, headers={"content-length": 9})
    asyncio.run(call.run(serve(measure)))
    assert (call.status, json.loads(call.body)["code"]) == (408, "request_timeout")


@pytest.mark.parametrize(("bytes_a_second", "lasts"), [(10, False), (2 * slow_clients.MIN_BYTES_PER_SECOND, True)])
def test_a_trickle_uses_up_patience_and_a_slow_line_does_not(bytes_a_second, lasts):
    patience = Patience(15)
    for _ in range(20):
        patience.account(waited_since=slow_clients.time.monotonic() - 1, size=bytes_a_second)
    assert (patience.seconds > 0) == lasts


@pytest.mark.parametrize(("path", "content_type"), [("/v2/memories/search/", b"json"), ("/memories/", b"html")])
def test_the_excess_gets_a_429_without_a_query_while_others_and_probes_are_served(monkeypatch, path, content_type):
    """The test has no access to the database, so a query would fail it."""
    monkeypatch.setattr(fair_share, "WAIT_SECONDS", 0.01)
    unblocked = threading.Event()

    def view(environ):
        if environ["QUERY_STRING"]:
            unblocked.wait()
        return HttpResponse()

    async def flood():
        gateway = serve(view)
        key = {"authorization": "Token a"}
        blocked = asyncio.create_task(Call(headers=key, query="block").run(gateway))
        await asyncio.sleep(0)
        calls = Call(path, headers=key), Call(headers={"authorization": "Token b"}), Call("/readyz", headers=key)
        try:
            return [await call.run(gateway) for call in calls]
        finally:
            unblocked.set()
            await blocked

    excess, other, probe = asyncio.run(flood())
    assert (excess.status, other.status, probe.status) == (429, 200, 200)
    assert excess.headers[b"Retry-After"] == b"5"
    assert content_type in excess.headers[b"Content-Type"]


def test_a_streamed_answer_arrives_whole():
    parts = [b"%d," % number for number in range(50_000)]
    assert asyncio.run(Call().run(serve(lambda environ: StreamingHttpResponse(parts)))).body == b"".join(parts)


def test_a_client_that_stops_reading_frees_its_thread_and_is_told_if_it_comes_back(monkeypatch):
    monkeypatch.setattr(slow_clients, "PATIENCE_SECONDS", 0.01)
    is_closed = threading.Event()

    def endless():
        try:
            yield from itertools.repeat(b"x" * PIECE_BYTES)
        finally:
            is_closed.set()

    async def stall():
        call = Call()
        call.is_reading.clear()
        running = asyncio.create_task(call.run(serve(lambda environ: StreamingHttpResponse(endless()))))
        assert await asyncio.to_thread(is_closed.wait, 60)
        call.is_reading.set()
        return await running

    assert asyncio.run(stall()).body == b"x" * PIECE_BYTES + Stream.CUT_SHORT


def test_a_stream_that_fails_does_not_pass_for_whole():
    def failing():
        yield b"x" * PIECE_BYTES
        raise OSError

    call = asyncio.run(Call().run(serve(lambda environ: StreamingHttpResponse(failing()))))
    assert call.body.endswith(Stream.CUT_SHORT)


def test_a_header_cannot_pass_for_the_proxys_by_using_underscores():
    call = Call(headers={"x-forwarded-for": "192.0.2.1", "x_forwarded_for": "192.0.2.2"})
    asyncio.run(call.run(serve(lambda environ: HttpResponse(environ["HTTP_X_FORWARDED_FOR"]))))
    assert call.body == b"192.0.2.1"


def test_an_error_that_escapes_django_is_logged_without_its_message():
    text = 'The application raised an exception\nTraceback:\n  File "a.py", line 1, in f\nValueError: Likes\ntea'
    record = logging.makeLogRecord({"msg": text})
    assert keep_frames_only(record)
    assert record.getMessage() == 'The application raised an exception\n  File "a.py", line 1, in f'
