"""Calls to the services that an operator has configured: bounded in time and in number, and retried where safe."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import DefaultCookiePolicy
from typing import Any

import httpx
from django.conf import settings

from memadmin.core.errors import Unavailable
from memadmin.core.private_network import PublicTransport, is_allowed

ATTEMPTS = 3
BACKOFF_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5  # Asked to wait longer, we pass that on to our own caller.
CONNECT_SECONDS = 5
LARGEST_ANSWER = 128 * 2**20  # Bytes.
# A call holds one of the web server's threads, so slow services must never be able to hold them all.
CALLS_TO_ONE, CALLS_TO_ALL, QUEUE_SECONDS = 8, 24, 0.5
# So does a call that waits for its turn. Any call may wait QUEUE_SECONDS, and only these many may wait longer.
QUEUED_FOR_ONE, QUEUED_FOR_ALL = 32, 40
STALLED_SECONDS = 30

# Each is told of every request that may have reached a service, so of each retry too.
OBSERVERS: list[Callable[["Service", httpx.Request], None]] = []

_all_slots = threading.BoundedSemaphore(CALLS_TO_ALL)
_all_queue_places = threading.BoundedSemaphore(QUEUED_FOR_ALL)


@dataclass
class _Lane:
    slots: threading.BoundedSemaphore = field(default_factory=lambda: threading.BoundedSemaphore(CALLS_TO_ONE))
    queue_places: threading.BoundedSemaphore = field(default_factory=lambda: threading.BoundedSemaphore(QUEUED_FOR_ONE))
    stalled_until: float = 0.0


_lanes: dict["Service", _Lane] = {}


@dataclass(frozen=True)
class Service:
    name: str  # As messages call it.
    url: str
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    trusted: bool = False  # Whether its address may be private, as it may when it came from the command line.
    project_id: int | None = field(default=None, compare=False)  # Set if it is that project's backend.
    # Says whether a 5xx is no outage, but this service's way to refuse a request. `call` returns such an answer.
    is_refusal: Callable[[httpx.Response], bool] | None = field(default=None, compare=False)

    @property
    def stalled(self) -> bool:
        """Whether it has just timed out, so that a page with other things to show need not wait for it again."""
        return time.monotonic() < self._lane.stalled_until

    def call(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        form: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        safe: bool = True,
        seconds: float | None = None,
    ) -> httpx.Response:
        """Any 2xx or 4xx answer but a 401 or 429. `safe` says that doing it twice is the same as doing it once."""
        client = _client(private=self.trusted or is_allowed(self.url))
        timeout = httpx.Timeout(seconds or settings.OUTBOUND_SECONDS, connect=CONNECT_SECONDS)
        sent = [*self.headers, *(headers or {}).items()]
        request = client.build_request(
            method, self.url + path, params=params, json=body, data=form, headers=sent, timeout=timeout
        )
        with self._slot():
            retries, in_doubt = 0, False
            while True:
                try:
                    return self._send(client, request)
                except Unavailable as failure:
                    failure.in_doubt |= in_doubt  # An earlier attempt may have landed.
                    in_doubt = failure.in_doubt
                    pause = failure.retry_after or BACKOFF_SECONDS * 2**retries * random.uniform(1, 1.5)
                    retries += 1
                    repeatable = failure.passing and (safe or not in_doubt)
                    if not repeatable or retries == ATTEMPTS or pause > LONGEST_PAUSE_SECONDS:
                        raise
                    time.sleep(pause)

    def json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise self.garbled() from None

    def garbled(self) -> Unavailable:
        message = f"{self.name} answered with something other than its API. Check the URL and the kind of service."
        return Unavailable(message, code="backend_garbled", in_doubt=True)

    def _send(self, client: httpx.Client, request: httpx.Request) -> httpx.Response:
        try:
            response = self._receive(client, request)
        except httpx.TimeoutException as error:
            if not isinstance(error, httpx.ConnectTimeout):
                self._report(request)
            self._lane.stalled_until = time.monotonic() + STALLED_SECONDS
            raise self.timed_out() from None
        except httpx.ProxyError:
            raise self._refused_by_proxy() from None
        except httpx.RequestError as error:
            message = f"{self.name} cannot be reached. Check that it is running, its URL, and its certificate."
            sent = not isinstance(error, httpx.ConnectError)
            if sent:
                self._report(request)
            raise Unavailable(message, code="backend_down", status=503, passing=True, in_doubt=sent) from None
        if response.status_code == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
            raise self._refused_by_proxy()
        self._report(request)
        self._lane.stalled_until = 0
        if failure := self._failure(response):
            raise failure
        return response

    def _report(self, request: httpx.Request) -> None:
        for observer in OBSERVERS:
            observer(self, request)

    def _refused_by_proxy(self) -> Unavailable:
        message = f"{self.name} cannot be reached through the proxy. An operator must check HTTPS_PROXY and NO_PROXY."
        return Unavailable(message, code="backend_down", status=503, passing=True)

    def _receive(self, client: httpx.Client, request: httpx.Request) -> httpx.Response:
        """httpx limits only each read, so an answer that trickles or never ends is cut off here."""
        deadline, content = time.monotonic() + request.extensions["timeout"]["read"], bytearray()
        with closing(client.send(request, stream=True)) as response:
            for part in response.iter_bytes():
                content += part
                if len(content) > LARGEST_ANSWER:
                    raise self.garbled()
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The answer took too long.")
        response.headers.pop("Content-Encoding", None)  # It is decoded by now.
        return httpx.Response(response.status_code, headers=response.headers, content=bytes(content), request=request)

    def timed_out(self) -> Unavailable:
        return Unavailable(f"{self.name} took too long to answer.", code="backend_timeout", status=504, in_doubt=True)

    def _failure(self, response: httpx.Response) -> Unavailable | None:
        """What the service said is left out, since it may quote a memory or the key."""
        status, wait = response.status_code, _retry_after(response)
        if status == 401:
            return Unavailable(
                f"{self.name} refused the stored key. An admin must give it a new one.", code="backend_key"
            )
        if status == 402 or (status == 429 and "quota" in response.text.lower()):
            message = f"{self.name} says that the quota is spent. Check the plan."
            return Unavailable(message, code="backend_quota", status=503, retry_after=wait)
        if status == 429:  # Mem0 answers so in both cases, and need not say which.
            advice = f"Try again in {wait} s" if wait else "Wait"
            message = (
                f"{self.name} says that the rate limit is reached, or the quota is spent. {advice}, or check the plan."
            )
            return Unavailable(message, code="backend_quota", status=503, retry_after=wait, passing=True)
        if status >= 500 and not (self.is_refusal and self.is_refusal(response)):
            message = f"{self.name} is having an outage: it answered {status}."
            # Mem0's own server also answers 502 to input that it will never take.
            passing = status in (503, 504) or (status == 502 and "request_id" not in response.text)
            return Unavailable(message, code="backend_down", retry_after=wait, passing=passing, in_doubt=True)
        if 300 <= status < 400:
            return Unavailable(f"{self.name} answered with a redirect. Give the URL that it leads to.", code="redirect")
        return None

    @contextmanager
    def _slot(self) -> Iterator[None]:
        with ExitStack() as held:
            deadline = time.monotonic() + settings.OUTBOUND_SECONDS
            for slots in (self._lane.slots, _all_slots):
                if not (slots.acquire(blocking=False) or self._queue_for(slots, deadline)):
                    message = f"Too many calls are already waiting for {self.name}. Try again in a moment."
                    raise Unavailable(message, code="backend_busy", status=503, retry_after=1)
                held.callback(slots.release)
            yield

    def _queue_for(self, slots: threading.BoundedSemaphore, deadline: float) -> bool:
        """Wait for a slot, and return whether one was taken. That fails early if the queue is full."""
        with ExitStack() as held:
            for places in (self._lane.queue_places, _all_queue_places):
                if not places.acquire(blocking=False):
                    return slots.acquire(timeout=QUEUE_SECONDS)
                held.callback(places.release)
            return slots.acquire(timeout=max(deadline - time.monotonic(), 0))

    @property
    def _lane(self) -> _Lane:
        return _lanes.setdefault(self, _Lane())


@cache
def _client(*, private: bool) -> httpx.Client:
    """It follows no redirect, and keeps no cookie, since tenants share it."""
    client = httpx.Client(transport=None if private else PublicTransport(), headers={"User-Agent": "memadmin"})
    client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    return client


def _retry_after(response: httpx.Response) -> int | None:
    said = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return max(0, int(said) if said.isdecimal() else round(parsedate_to_datetime(said).timestamp() - time.time()))
    return None
