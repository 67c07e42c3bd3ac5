"""The proxy and the servers are the tests' own, on loopback. The resolver is a stub."""

import os
import select
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from memadmin.core import outbound, private_network
from memadmin.core.errors import Unavailable
from memadmin.core.outbound import ExternalService
from tests.fakes import FakeService

HOST, PUBLIC = "mem0.example", "203.0.113.7"  # Both are reserved for documentation.

pytestmark = pytest.mark.usefixtures("short_pauses")


class Proxy(BaseHTTPRequestHandler):
    """It answers a plain request itself, and leads every tunnel to one port on loopback."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_CONNECT(self):
        self.do_GET()
        if self.server.status != 200:
            return
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as upstream:
            peers = {upstream: self.connection, self.connection: upstream}
            while ready := select.select(peers, [], [], 5)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                peers[ready[0]].sendall(data)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def addresses(monkeypatch):
    """Map each host to its address. Sockets are opened only to loopback, whatever the code under test asks for."""
    known, connect = {HOST: PUBLIC, "127.0.0.1": "127.0.0.1"}, socket.create_connection

    def getaddrinfo(host, port, *args, **options):
        host = host.decode() if isinstance(host, bytes) else host
        if host not in known:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (known[host], port or 0))]

    def create_connection(address, *args, **options):
        if address[0] != "127.0.0.1":
            raise ConnectionRefusedError
        return connect(address, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket, "create_connection", create_connection)
    monkeypatch.setattr(
        private_network,
        "is_public_address",
        lambda address, real=private_network.is_public_address: address == PUBLIC or real(address),
    )
    monkeypatch.setattr(outbound, "_get_client", outbound._get_client.__wrapped__)
    return known


@pytest.fixture
def proxy(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.asked, server.status = [], 200
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://ann:pw@127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def secure(proxy, tmp_path, monkeypatch):
    """A server at the end of the tunnel, with a trusted certificate for `HOST` alone."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    fake = FakeService()
    fake._http.socket = context.wrap_socket(fake._http.socket, server_side=True)
    proxy.tunnel_port = fake.port
    with fake:
        yield fake


def call(url):
    return ExternalService("The service", url, (("X-API-Key", "s3cret"),)).call(
        "POST" if "https" in url else "GET", "/ping"
    )


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_a_typed_url_is_tunnelled_by_name_and_the_proxy_sees_no_key(proxy, secure, monkeypatch, variable):
    address = os.environ["HTTPS_PROXY"]
    monkeypatch.delenv("HTTPS_PROXY")
    monkeypatch.setenv(variable, address)

    assert call(f"https://{HOST}").is_success

    [(target, headers)], [request] = proxy.asked, secure.requests
    assert (target, headers["Proxy-Authorization"], headers["X-API-Key"]) == (f"{HOST}:443", "Basic YW5uOnB3", None)
    assert (request.headers["X-API-Key"], request.headers["Proxy-Authorization"]) == ("s3cret", None)


def test_a_server_that_the_proxy_finds_under_another_name_is_sent_no_request(proxy, secure, addresses):
    addresses["other.example"] = PUBLIC
    with pytest.raises(Unavailable, match="certificate"):
        call("https://other.example")
    assert proxy.asked
    assert secure.requests == []


def test_plain_http_asks_the_proxy_for_the_address_that_was_checked(proxy):
    assert call(f"http://{HOST}:8888").is_success
    [(target, headers)] = proxy.asked
    assert (target, headers["Host"]) == (f"http://{PUBLIC}:8888/ping", f"{HOST}:8888")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("host", ["inner.example", "unknown.example", "127.0.0.1"])
def test_the_proxy_is_not_asked_for_a_host_that_is_private_or_unknown(proxy, addresses, scheme, host):
    addresses["inner.example"] = "127.0.0.1"
    with pytest.raises(Unavailable, match="MEMADMIN_PRIVATE_HOSTS"):
        call(f"{scheme}://{host}:{proxy.server_port}")
    assert proxy.asked == []


def test_an_allowed_host_need_be_known_only_to_the_proxy(proxy, secure, addresses, settings):
    del addresses[HOST]
    settings.PRIVATE_HOSTS = [HOST]
    assert call(f"https://{HOST}").is_success
    assert len(proxy.asked) == 1


@pytest.mark.parametrize(
    ("exempt", "proxied"),
    [(HOST, False), ("a.test, .example", False), (f"{HOST}:8888", False), ("*", False), ("m0.example", True)],
)
def test_no_proxy_exempts_a_host(proxy, monkeypatch, exempt, proxied):
    monkeypatch.setenv("NO_PROXY", exempt)
    if proxied:
        call(f"http://{HOST}:8888")
    else:
        with pytest.raises(Unavailable, match="cannot be reached"):
            call(f"http://{HOST}:8888")
    assert len(proxy.asked) == proxied


@pytest.mark.parametrize(("scheme", "status"), [("https", 403), ("https", 407), ("http", 407)])
def test_a_proxys_refusal_is_named_and_leaves_no_doubt(proxy, scheme, status):
    proxy.status = status
    with pytest.raises(Unavailable, match="through the proxy") as raised:
        call(f"{scheme}://{HOST}")
    assert not raised.value.in_doubt


@pytest.mark.parametrize("address", ["socks5://127.0.0.1:1", "ftp://127.0.0.1:1", "http://127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_named(proxy, monkeypatch, address):
    monkeypatch.setenv("HTTPS_PROXY", address)
    with pytest.raises(Unavailable, match="HTTPS_PROXY"):
        call(f"https://{HOST}")


def test_only_mem0s_own_address_may_be_known_to_the_proxy_alone(proxy, secure, addresses, monkeypatch):
    monkeypatch.setattr(private_network, "MEM0_URL", f"https://{HOST}")
    del addresses[HOST]
    assert call(f"https://{HOST}").is_success
    for url in (f"http://{HOST}", f"https://{HOST}:8443"):
        with pytest.raises(Unavailable, match="MEMADMIN_PRIVATE_HOSTS"):
            call(url)
    assert len(proxy.asked) == 1
