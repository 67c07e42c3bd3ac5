import gzip
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from email.utils import formatdate
from itertools import count
from types import SimpleNamespace

import pytest

from memadmin.core import outbound
from memadmin.core.errors import Unavailable
from memadmin.core.outbound import ExternalService
from tests.fakes import ALWAYS, FakeService

NOW = 1_800_000_000


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A clock that stands still, and notes each pause."""
    pauses = []
    clock = SimpleNamespace(pauses=pauses, sleep=pauses.append, time=lambda: NOW, monotonic=lambda: 1.0)
    monkeypatch.setattr(outbound, "time", clock)
    monkeypatch.setattr(outbound, "_limiters", {})
    return clock


@pytest.fixture
def fake():
    with FakeService() as fake:
        yield fake


@pytest.fixture
def service(fake):
    return ExternalService("The service", fake.url, (("X-API-Key", "s3cret"),), trusted=True)


def failure_of(service, **options):
    with pytest.raises(Unavailable) as raised:
        service.call("POST", "/", **options)
    return raised.value


def test_a_call_carries_its_key_query_and_body(fake, service):
    assert service.json(service.call("POST", "/a", params={"q": "é&"}, body={"k": 1})) == {}
    [sent] = fake.requests
    assert (sent.path, sent.query, sent.body, sent.headers["X-API-Key"]) == ("/a", {"q": "é&"}, {"k": 1}, "s3cret")
    assert "s3cret" not in repr(service)


@pytest.mark.parametrize(
    ("answer", "body", "code", "status", "tries"),
    [
        (401, {}, "backend_key", 502, 1),
        (402, {}, "backend_quota", 503, 1),
        (429, {"detail": "Quota exceeded"}, "backend_quota", 503, 1),
        (429, {}, "backend_quota", 503, 3),
        (500, {}, "backend_down", 502, 1),
        (502, {}, "backend_down", 502, 3),
        (502, {"request_id": "1"}, "backend_down", 502, 1),
        (503, {}, "backend_down", 502, 3),
    ],
)
def test_a_failure_is_named_and_retried_only_if_it_may_pass(fake, service, answer, body, code, status, tries):
    fake.fail(answer, body=body | {"echo": "Likes tea s3cret"}, times=ALWAYS)
    failure = failure_of(service)
    assert (failure.code, failure.status, len(fake.requests)) == (code, status, tries)
    assert not any(word in str(failure) for word in ("tea", "s3cret", fake.url))


def test_each_pause_is_longer_than_the_last(fake, service, clock):
    fake.fail(503, times=2)
    assert service.call("GET", "/").is_success
    assert 0 < clock.pauses[0] < clock.pauses[1]


@pytest.mark.parametrize("said", [2, formatdate(NOW + 2, usegmt=True)])
def test_retry_after_is_honoured(fake, service, clock, said):
    fake.fail(429, retry_after=said)
    assert (service.call("POST", "/", safe=False).status_code, clock.pauses) == (200, [2])


@pytest.mark.parametrize("said", ["soon", "-3", "1.5", "", formatdate(0)])
def test_a_senseless_retry_after_is_ignored(fake, service, clock, said):
    fake.fail(429, retry_after=said)
    assert service.call("GET", "/").is_success
    assert 0 < clock.pauses[0] < 1


def test_a_long_wait_is_passed_on_to_the_caller(fake, service, clock):
    fake.fail(429, retry_after=90)
    failure = failure_of(service)
    assert (failure.retry_after, clock.pauses) == (90, [])
    assert "90 s" in str(failure)


@pytest.mark.parametrize("fault", [FakeService.fail, FakeService.drop])
def test_what_may_have_been_done_is_repeated_only_if_that_is_safe(fake, service, fault):
    fault(fake, times=2)
    assert (failure_of(service, safe=False).in_doubt, len(fake.requests)) == (True, 1)
    assert service.call("GET", "/").is_success


def test_a_doubt_outlasts_a_retry_that_was_plainly_refused(fake, service):
    fake.fail(503)
    fake.fail(429, times=2)
    assert failure_of(service).in_doubt


def test_a_refused_connection_leaves_no_doubt(fake, service, clock):
    fake.stop()
    failure = failure_of(service, safe=False)
    assert (failure.status, failure.in_doubt, len(clock.pauses)) == (503, False, 2)


def test_a_time_out_is_not_retried_and_marks_the_service_until_it_answers(fake, service, clock):
    fake.delay(30, times=ALWAYS)
    assert (failure_of(service, seconds=0.05).status, clock.pauses, service.is_stalled) == (504, [], True)
    fake.mend()
    service.call("GET", "/")
    assert not service.is_stalled


def test_an_answer_that_trickles_in_times_out(service, clock):
    clock.monotonic = count(step=100).__next__
    assert failure_of(service).code == "backend_timeout"


def test_an_answer_may_be_compressed_but_not_endless(fake, service, monkeypatch):
    fake.fail(200, body=gzip.compress(b"[]" + b" " * 5000), headers={"Content-Encoding": "gzip"}, times=2)
    assert service.json(service.call("GET", "/")) == []
    monkeypatch.setattr(outbound, "MAX_RESPONSE_BYTES", 1000)
    assert failure_of(service).code == "backend_garbled"


def test_a_redirect_is_not_followed(fake, service):
    fake.fail(307, headers={"Location": f"{fake.url}/elsewhere"})
    assert (failure_of(service).code, len(fake.requests)) == ("redirect", 1)


def test_a_cookie_is_not_kept(fake, service):
    fake.fail(200, headers={"Set-Cookie": "session=1"})
    service.call("GET", "/")
    service.call("GET", "/")
    assert fake.requests[1].headers["Cookie"] is None


@pytest.fixture
def crowd(fake, service):
    """Take every slot of the service with a call that hangs until `crowd.done` is set."""
    arrived, done = threading.Barrier(outbound.CALLS_TO_ONE + 1), threading.Event()
    fake.before(lambda: (arrived.wait(60), done.wait(60)), times=outbound.CALLS_TO_ONE)
    with ThreadPoolExecutor(64) as pool:
        calls = [pool.submit(service.call, "GET", "/") for _ in range(outbound.CALLS_TO_ONE)]
        arrived.wait(60)
        yield SimpleNamespace(pool=pool, done=done)
        done.set()
    assert all(call.result().is_success for call in calls)


def test_calls_queue_for_a_slow_service_and_take_only_its_share_of_the_threads(fake, service, crowd, monkeypatch):
    monkeypatch.setattr(outbound, "QUEUE_SECONDS", 0.01)
    calls = [crowd.pool.submit(service.call, "GET", "/") for _ in range(outbound.QUEUED_FOR_ONE + 1)]

    turned_away = next(as_completed(calls, timeout=60))

    assert turned_away.exception().code == "backend_busy"
    assert len(fake.requests) == outbound.CALLS_TO_ONE
    with FakeService() as other:
        assert ExternalService("Another", other.url, trusted=True).call("GET", "/").is_success
    crowd.done.set()
    assert all(call.result().is_success for call in calls if call is not turned_away)


def test_a_queued_call_gives_up_at_its_deadline_and_frees_its_place(service, crowd, settings):
    settings.OUTBOUND_SECONDS = 0.01
    failure = failure_of(service, safe=False)
    assert (failure.code, failure.in_doubt) == ("backend_busy", False)
    assert all(service._limiter.queue_places.acquire(blocking=False) for _ in range(outbound.QUEUED_FOR_ONE))
