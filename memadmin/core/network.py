"""Keeps a URL that was typed in the dashboard from reaching the private network."""

import ipaddress
import socket
from contextlib import suppress

import httpx
from django.conf import settings

from memadmin.core.errors import Invalid, Unavailable

MOST_ADDRESSES = 8
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def clean_url(value: str, field: str = "url") -> str:
    """A service's base URL, with no slash at its end."""
    try:
        url = httpx.URL(value.strip())
        sound = url.scheme in ("http", "https") and url.host.encode("idna") and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        sound = False
    if not sound or "%" in url.host or url.userinfo or url.query or url.fragment or len(value) > 500:
        raise Invalid(f"Write `{field}` like https://host or http://host:8888, with no password or query.", field=field)
    return str(url).rstrip("/?#")


def is_allowed(url: str) -> bool:
    """Whether the operator's settings let the dashboard use this host, private or not."""
    parsed = httpx.URL(url)
    return not {parsed.host, parsed.netloc.decode()}.isdisjoint(settings.PRIVATE_HOSTS)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # Some of these only wrap an IPv4 address.
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))


class PublicTransport(httpx.BaseTransport):
    """Looks a host up once, and connects to the very address that it checked, so DNS cannot change its mind."""

    def __init__(self) -> None:
        # A pool knows a connection by its address alone, and would reuse one host's TLS session for another.
        self._by_host: dict[bytes, httpx.BaseTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.raw_host
        try:
            addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
        except OSError as error:
            raise httpx.ConnectError("The host has no address.") from error
        if not all(map(is_public, addresses)):
            raise Unavailable(
                "That URL leads to a private or loopback address. An operator can allow its host in "
                "MEMADMIN_PRIVATE_HOSTS, or set it from the command line.",
                code="private_address",
            )
        if host not in self._by_host:
            self._by_host[host] = httpx.HTTPTransport()
        *others, last = addresses[:MOST_ADDRESSES]
        for address in others:
            with suppress(httpx.ConnectError):
                return self._by_host[host].handle_request(_pinned(request, address))
        return self._by_host[host].handle_request(_pinned(request, last))


def _pinned(request: httpx.Request, address: str) -> httpx.Request:
    return httpx.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
    )
