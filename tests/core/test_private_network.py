"""The resolver and the transport are mocked, so no test here connects to anything but its own fake."""

import socket

import httpx
import pytest

from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.outbound import ExternalService
from memadmin.core.private_network import PublicTransport, clean_url, is_public_address
from tests.fakes import FakeService

PUBLIC = "93.184.216.34"


@pytest.fixture
def dns(monkeypatch):
    """A list of what each look-up answers in turn."""
    answers = []

    def getaddrinfo(host, *args, **options):
        if not answers:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 0)) for address in answers.pop(0)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return answers


@pytest.fixture
def sent(monkeypatch):
    """What would have gone out. An IPv6 address is out of reach."""
    requests = []

    def handle(request):
        if ":" in request.url.host:
            raise httpx.ConnectError("No route.")
        requests.append(request)
        return httpx.Response(200)

    monkeypatch.setattr(httpx, "HTTPTransport", lambda proxy: httpx.MockTransport(handle))
    return requests


def fetch():
    return httpx.Client(transport=PublicTransport()).get("https://mem0.example:8443/v1/ping/")


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "2002:7f00:1::", "64:ff9b::a00:1"),
    ],
)
def test_an_address_that_is_private_or_wraps_a_private_one_is_not_public(address):
    assert not is_public_address(address)


@pytest.mark.parametrize("address", [PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2606:2800:220:1::1"])
def test_a_public_address_is_public(address):
    assert is_public_address(address)


def test_a_request_goes_to_the_address_that_was_checked_under_its_own_name(dns, sent):
    dns += [[PUBLIC], ["127.0.0.1"]]
    fetch()
    [request] = sent
    assert str(request.url) == f"https://{PUBLIC}:8443/v1/ping/"
    assert (request.headers["Host"], request.extensions["sni_hostname"]) == ("mem0.example:8443", "mem0.example")
    with pytest.raises(Unavailable, match="MEMADMIN_PRIVATE_HOSTS"):
        fetch()


def test_one_private_address_among_public_ones_is_enough_to_refuse(dns, sent):
    dns.append([PUBLIC, "127.0.0.1"])
    with pytest.raises(Unavailable, match="private"):
        fetch()
    assert sent == []


def test_a_hosts_next_address_is_tried_when_one_is_out_of_reach(dns, sent):
    dns.append(["2606:2800:220:1::1", PUBLIC])
    assert (fetch().status_code, sent[0].url.host) == (200, PUBLIC)


def test_a_host_with_no_address_cannot_be_reached(dns, sent):
    with pytest.raises(httpx.ConnectError):
        fetch()


@pytest.mark.parametrize(
    ("allowed", "trusted", "reached"),
    [
        ("", False, False),
        ("127.0.0.1:1", False, False),
        ("127.0.0.1", False, True),
        ("127.0.0.1:{}", False, True),
        ("", True, True),
    ],
)
def test_loopback_is_reached_only_with_the_operators_leave(settings, allowed, trusted, reached):
    with FakeService() as fake:
        settings.PRIVATE_HOSTS = [allowed.format(fake.port)]
        service = ExternalService("The service", fake.url, trusted=trusted)
        if reached:
            service.call("GET", "/")
        else:
            with pytest.raises(Unavailable, match="private"):
                service.call("GET", "/")
    assert len(fake.requests) == reached


@pytest.mark.parametrize(
    ("typed", "clean"),
    [(" HTTPS://Mem0.Example/ ", "https://mem0.example"), ("http://[::1]:8888/mem0/", "http://[::1]:8888/mem0")],
)
def test_a_url_is_tidied(typed, clean):
    assert clean_url(typed) == clean


@pytest.mark.parametrize(
    "typed",
    [
        *("", "mem0.example", "ftp://mem0.example", "http://", "http://a:b@mem0.example", "http://mem0.example/?a=1"),
        *("http://mem0.example/#a", "http://mem0.example:99999", "http://mem0.example:-1", "http://mem0.example:x"),
        *("http://a..example", "http://a b.example", "http://xn--a.example", "http://[::1", "http://a\n.example"),
    ],
)
def test_a_url_that_is_not_a_services_is_refused(typed):
    with pytest.raises(Invalid, match="like https://host"):
        clean_url(typed)
