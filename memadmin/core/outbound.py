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
from itertools import islice
from typing import Any

import httpx
from django.conf import settings

from memadmin.core.errors import Unavailable
from memadmin.core.private_network import PublicTransport, is_allowed_private_host

ATTEMPTS = 3
BACKOFF_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5  # If a service asks for a longer one, that is passed on to the caller.
CONNECT_SECONDS = 5
MAX_RESPONSE_BYTES = 128 * 2**20
# A call occupies one of the web server's threads, so slow services must never be able to occupy them all.
CALLS_TO_ONE = 8
CALLS_TO_ALL = 24
# So does a call that waits for its turn. Any call may wait QUEUE_SECONDS, and only these many may wait longer.
QUEUE_SECONDS = 0.5
QUEUED_FOR_ONE = 32
QUEUED_FOR_ALL = 40
STALLED_SECONDS = 30

# Each is told of every request that may have reached a service, so of each retry too.
OBSERVERS: list[Callable[["ExternalService", httpx.Request], None]] = []

_all_slots = threading.BoundedSemaphore(CALLS_TO_ALL)
_all_queue_places = threading.BoundedSemaphore(QUEUED_FOR_ALL)


@dataclass
class _CallLimiter:
    slots: threading.BoundedSemaphore = field(default_factory=lambda: threading.BoundedSemaphore(CALLS_TO_ONE))
    queue_places: threading.BoundedSemaphore = field(default_factory=lambda: threading.BoundedSemaphore(QUEUED_FOR_ONE))
    stalled_until: float = 0.0


_limiters: dict["ExternalService", _CallLimiter] = {}


@dataclass(frozen=True)
class ExternalService:
    name: str  # As messages call it.
    url: str
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    trusted: bool = False  # Whether its address may be private, as it may when it came from the command line.
    project_id: int | None = field(default=None, compare=False)  # Set if it is that project's backend.
    # Says whether a 5xx is no outage, but this service's way to refuse a request. `call` returns such an answer.
    is_refusal: Callable[[httpx.Response], bool] | None = field(default=None, compare=False)

    @property
    def is_stalled(self) -> bool:
        """Whether it has just timed out, so that a page with other things to show need not wait for it again."""
        return time.monotonic() < self._limiter.stalled_until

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
        """Return any 2xx or 4xx answer but a 401, 402, 407 or 429. `safe` says that repeating the call is harmless."""
        client = _get_client(private=self.trusted or is_allowed_private_host(self.url))
        timeout = httpx.Timeout(seconds or settings.OUTBOUND_SECONDS, connect=CONNECT_SECONDS)
        all_headers = [*self.headers, *(headers or {}).items()]
        request = client.build_request(
            method, self.url + path, params=params, json=body, data=form, headers=all_headers, timeout=timeout
        )
        retries = 0
        in_doubt = False
        with self._take_slot():
            while True:
                try:
                    return self._send(client, request)
                except Unavailable as failure:
                    failure.in_doubt |= in_doubt  # An earlier attempt may have landed.
                    in_doubt = failure.in_doubt
                    pause = failure.retry_after or BACKOFF_SECONDS * 2**retries * random.uniform(1, 1.5)
                    retries += 1
                    repeatable = failure.is_transient and (safe or not in_doubt)
                    if not repeatable or retries == ATTEMPTS or pause > LONGEST_PAUSE_SECONDS:
                        raise
                    time.sleep(pause)

    def json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise self.make_garbled_error() from None

    def make_garbled_error(self) -> Unavailable:
        message = f"{self.name} answered with something other than its API. Check the URL and the kind of service."
        return Unavailable(message, code="backend_garbled", in_doubt=True)

    def _send(self, client: httpx.Client, request: httpx.Request) -> httpx.Response:
        try:
            response = self._receive(client, request)
        except httpx.TimeoutException as error:
            if not isinstance(error, httpx.ConnectTimeout):
                self._notify_observers(request)
            self._limiter.stalled_until = time.monotonic() + STALLED_SECONDS
            raise self.make_timeout_error() from None
        except httpx.ProxyError:
            raise self._make_proxy_error() from None
        except httpx.RequestError as error:
            message = f"{self.name} cannot be reached. Check that it is running, its URL, and its certificate."
            sent = not isinstance(error, httpx.ConnectError)
            if sent:
                self._notify_observers(request)
            raise Unavailable(message, code="backend_down", status=503, is_transient=True, in_doubt=sent) from None
        if response.status_code == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
            raise self._make_proxy_error()
        self._notify_observers(request)
        self._limiter.stalled_until = 0
        self._raise_for_status(response)
        return response

    def _notify_observers(self, request: httpx.Request) -> None:
        for observer in OBSERVERS:
            observer(self, request)

    def _make_proxy_error(self) -> Unavailable:
        message = f"{self.name} cannot be reached through the proxy. An operator must check HTTPS_PROXY and NO_PROXY."
        return Unavailable(message, code="backend_down", status=503, is_transient=True)

    def _receive(self, client: httpx.Client, request: httpx.Request) -> httpx.Response:
        """Read the answer, and cut it off if it trickles or never ends. httpx limits only each single read."""
        deadline = time.monotonic() + request.extensions["timeout"]["read"]
        content = bytearray()
        with closing(client.send(request, stream=True)) as response:
            for part in response.iter_bytes():
                content += part
                if len(content) > MAX_RESPONSE_BYTES:
                    raise self.make_garbled_error()
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The answer took too long.")
        response.headers.pop("Content-Encoding", None)  # It is decoded by now.
        return httpx.Response(response.status_code, headers=response.headers, content=bytes(content), request=request)

    def make_timeout_error(self) -> Unavailable:
        return Unavailable(f"{self.name} took too long to answer.", code="backend_timeout", status=504, in_doubt=True)

    def _raise_for_status(self, response: httpx.Response) -> None:
        """Raise if the answer is a failure. Its body is left out, since it may quote a memory or the key."""
        status = response.status_code
        wait = _parse_retry_after(response)
        if status == 401:
            message = f"{self.name} refused the stored key. An admin must give it a new one."
            raise Unavailable(message, code="backend_key")
        if status == 402 or (status == 429 and "quota" in response.text.lower()):
            message = f"{self.name} says that the quota is spent. Check the plan."
            raise Unavailable(message, code="backend_quota", status=503, retry_after=wait)
        if status == 429:  # Mem0 answers so in both cases, and need not say which.
            advice = f"Try again in {wait} s, or check the plan." if wait else "Wait, or check the plan."
            message = f"{self.name} says that the rate limit is reached, or the quota is spent. {advice}"
            raise Unavailable(message, code="backend_quota", status=503, retry_after=wait, is_transient=True)
        if status >= 500 and not (self.is_refusal and self.is_refusal(response)):
            message = f"{self.name} is having an outage: it answered {status}."
            # Mem0's own server also answers 502 to input that it will never take.
            is_transient = status in (503, 504) or (status == 502 and "request_id" not in response.text)
            raise Unavailable(message, code="backend_down", retry_after=wait, is_transient=is_transient, in_doubt=True)
        if 300 <= status < 400:
            raise Unavailable(f"{self.name} answered with a redirect. Give the URL that it leads to.", code="redirect")

    @contextmanager
    def _take_slot(self) -> Iterator[None]:
        with ExitStack() as stack:
            deadline = time.monotonic() + settings.OUTBOUND_SECONDS
            for slots in (self._limiter.slots, _all_slots):
                if not (slots.acquire(blocking=False) or self._queue_for(slots, deadline)):
                    message = f"Too many calls are already waiting for {self.name}. Try again in a moment."
                    raise Unavailable(message, code="backend_busy", status=503, retry_after=1)
                stack.callback(slots.release)
            yield

    def _queue_for(self, slots: threading.BoundedSemaphore, deadline: float) -> bool:
        """Wait for a slot, and return whether one was taken. That fails early if the queue is full."""
        with ExitStack() as stack:
            for places in (self._limiter.queue_places, _all_queue_places):
                if not places.acquire(blocking=False):
                    return slots.acquire(timeout=QUEUE_SECONDS)
                stack.callback(places.release)
            return slots.acquire(timeout=max(deadline - time.monotonic(), 0))

    @property
    def _limiter(self) -> _CallLimiter:
        return _limiters.setdefault(self, _CallLimiter())


def post_once(url: str, content: bytes, headers: Mapping[str, str], *, seconds: float) -> int:
    """Post to a receiver that a tenant named, and return its status. It takes no slot from the other services."""
    client = _get_client(private=is_allowed_private_host(url))
    timeout = httpx.Timeout(seconds, connect=CONNECT_SECONDS)
    try:
        with client.stream("POST", url, content=content, headers=headers, timeout=timeout) as response:
            with suppress(httpx.HTTPError):  # A short answer is read to its end, which keeps the connection for reuse.
                list(islice(response.iter_raw(), 2))
            return response.status_code
    except httpx.TimeoutException:
        raise Unavailable(f"It did not answer within {seconds:g} seconds.", code="timeout") from None
    except httpx.HTTPError:
        raise Unavailable("It cannot be reached. Check its URL and its certificate.", code="unreachable") from None


@cache
def _get_client(*, private: bool) -> httpx.Client:
    """Return the client that all tenants share. It therefore keeps no cookie, and it follows no redirect."""
    client = httpx.Client(transport=None if private else PublicTransport(), headers={"User-Agent": "memadmin"})
    client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    return client


def _parse_retry_after(response: httpx.Response) -> int | None:
    header = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            return int(header)
        return max(0, round(parsedate_to_datetime(header).timestamp() - time.time()))
    return None
