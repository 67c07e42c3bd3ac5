"""Keeps a URL that was typed in the dashboard from reaching the private network."""

import ipaddress
import socket
import urllib.request
from contextlib import suppress

import httpx
from django.conf import settings

from memadmin.core.errors import Invalid, Unavailable

MAX_ADDRESSES = 8
MEM0_URL = "https://api.mem0.ai"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def clean_url(value: str, field: str = "url") -> str:
    """Return a service's base URL, with no slash at its end."""
    url = _parse_url(value)
    if not url or url.query or len(value) > 500:
        raise Invalid(f"Write `{field}` like https://host or http://host:8888, with no password or query.", field=field)
    return str(url).rstrip("/?#")


def clean_receiver_url(value: str, field: str = "url") -> str:
    """Return the URL that webhooks go to, with its path and its query as they are. Its host is not looked up."""
    url = _parse_url(value)
    if not url or len(value) > 2000:
        raise Invalid(f"Write `{field}` like https://host/path, with no password.", field=field)
    return str(url)


def _parse_url(value: str) -> httpx.URL | None:
    try:
        url = httpx.URL(value.strip())
        is_valid = url.scheme in ("http", "https") and url.host.encode("idna") and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        return None
    return url if is_valid and not ("%" in url.host or url.userinfo or url.fragment) else None


def is_allowed_private_host(url: str) -> bool:
    """Return whether the operator's settings let the dashboard use this host even if it is private."""
    parsed = httpx.URL(url)
    return not {parsed.host, parsed.netloc.decode()}.isdisjoint(settings.PRIVATE_HOSTS)


def is_public_address(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # Some of these only wrap an IPv4 address.
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))


def find_proxy(url: httpx.URL) -> str | None:
    """Return the proxy that HTTPS_PROXY, HTTP_PROXY or ALL_PROXY names for a URL, unless NO_PROXY exempts it."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class PublicTransport(httpx.BaseTransport):
    """Looks a host up once, and connects to the very address that it checked, so DNS cannot change its mind.

    The exception is HTTPS through a proxy, which is asked for the host by name, since proxies allow hosts by name. If
    its look-up leads elsewhere, the server there has no certificate for that name, and is sent no request.
    """

    def __init__(self) -> None:
        # A pool knows a connection by its address alone, and would reuse one host's TLS session for another.
        self._pools: dict[tuple[bytes, str | None], httpx.BaseTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.raw_host
        proxy = find_proxy(request.url)
        # Mem0's own host is known to be public. In many networks, only the proxy could look it up.
        is_known = proxy and f"{request.url.scheme}://{request.url.netloc.decode()}" == MEM0_URL
        addresses = [] if is_known else _resolve_public(host, proxied=bool(proxy))
        if (host, proxy) not in self._pools:
            try:
                self._pools[host, proxy] = httpx.HTTPTransport(proxy=proxy)
            except (ImportError, ValueError, httpx.InvalidURL):  # SOCKS needs a package that memadmin does not install.
                raise httpx.ProxyError("The proxy's URL is not an HTTP or HTTPS one.") from None
        pool = self._pools[host, proxy]
        if proxy and request.url.scheme == "https":
            return pool.handle_request(request)
        if proxy:  # It answers even for an unreachable address, so only one can be tried, and IPv4 is the safer.
            addresses = [min(addresses, key=lambda address: ipaddress.ip_address(address).version)]
        *others, last = addresses[:MAX_ADDRESSES]
        for address in others:
            with suppress(httpx.ConnectError):
                return pool.handle_request(_pin_to_address(request, address))
        return pool.handle_request(_pin_to_address(request, last))


def _resolve_public(host: bytes, *, proxied: bool) -> list[str]:
    """Return a host's addresses, and refuse the host unless they are all public."""
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except OSError as error:
        if not proxied:
            raise httpx.ConnectError("The host has no address.") from error
        message = (
            "That URL's host cannot be looked up here, so it may be a private one. Check the URL. If only the proxy "
            "can look hosts up, an operator can allow this one in MEMADMIN_PRIVATE_HOSTS."
        )
        raise Unavailable(message, code="backend_down", status=503, is_transient=True) from None
    if not all(map(is_public_address, addresses)):
        raise Unavailable(
            "That URL leads to a private or loopback address. An operator can allow its host in "
            "MEMADMIN_PRIVATE_HOSTS.",
            code="private_address",
        )
    return addresses


def _pin_to_address(request: httpx.Request, address: str) -> httpx.Request:
    # For plain HTTP, the only handshake is with a proxy, which has a name of its own.
    server_name = {"sni_hostname": request.url.raw_host.decode()} if request.url.scheme == "https" else {}
    extensions = {**request.extensions, **server_name}
    url = request.url.copy_with(host=address)
    return httpx.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=extensions)
