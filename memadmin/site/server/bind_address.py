"""The address that the web server listens on."""

import errno
import http.client
import ipaddress
import os
import socket
from contextlib import closing
from dataclasses import dataclass

from memadmin.core.errors import Conflict, Invalid


@dataclass(frozen=True)
class BindAddress:
    ip: str
    port: int
    name: str  # As it is written in a URL.

    @property
    def url(self) -> str:
        return f"http://{self.name}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.ip).is_loopback


def reserve_port(host: str, port: int) -> tuple[socket.socket, BindAddress]:
    """Reserve a port until the socket is closed. Granian would silently share one that another server is using."""
    host = host.strip("[]")
    try:
        # IPv4 first, since a client that is given a name of both kinds falls back to it.
        family, *_, socket_address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (socket.gaierror, UnicodeError):
        raise Invalid(f"“{host}” is not an address or a known host name. Choose another with --host.") from None
    try:
        listener = socket.create_server(socket_address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Conflict(f"Port {port} is in use. Stop what is using it, or choose another with --port.") from None
        raise Invalid(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}.") from None
    ip, port = listener.getsockname()[:2]
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(ip, host)
    return listener, BindAddress(ip, port, f"[{name}]" if ":" in name else name)


def is_healthy(address: BindAddress) -> bool:
    # Not urllib, which would send this through a proxy named in the environment.
    with closing(http.client.HTTPConnection(f"{address.name}:{address.port}", timeout=2)) as connection:
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
