"""A brand's host name. It is looked up on each request, so a change holds at once in every process."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port

from memadmin.core.access import Access
from memadmin.core.base_url import base_url
from memadmin.core.errors import Conflict, Invalid
from memadmin.tenants.models import Staff, Tenant

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
NAME = re.compile(rf"(?=.{{1,253}}\Z)({_LABEL}\.)+(?=[a-z]){_LABEL}")


def clean_host(text: str, tenant: Tenant | None) -> str:
    """The name as browsers send it, if it is free for this tenant. A pasted address is fine."""
    if not (text := text.strip()):
        return ""
    try:
        host = re.sub(r"^https?://|\.?/?$", "", text.lower()).encode("idna").decode()
    except UnicodeError:
        host = ""
    if not NAME.fullmatch(host):
        raise Invalid("Write a host name like memory.example.com, with no port or path.", field="host")
    if _is_own(host):
        raise Conflict("That is this installation's own host name, which serves every tenant.", field="host")
    if Tenant.objects.filter(host=host).exclude(pk=tenant.pk if tenant else 0).exists():
        raise taken()
    return host


def taken() -> Conflict:
    return Conflict("That host name is already in use.", field="host")


def host_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Lets a brand's host past Django's checks of Host and Origin. Those still decide on every other name."""

    def middleware(request: HttpRequest) -> HttpResponse:
        host, port = split_domain_port(request.META.get("HTTP_HOST", ""))
        if not _is_own(host) and NAME.fullmatch(host) and (tenant := Tenant.objects.filter(host=host).first()):
            if settings.BASE_URL:  # A proxy may have ended TLS, and dropped the port.
                base = urlsplit(settings.BASE_URL)
                request.META["wsgi.url_scheme"], port = base.scheme, str(base.port or "")
            vars(request).update(host_tenant=tenant, get_host=lambda: f"{host}:{port}" if port else host)
        return get_response(request)

    return middleware


def tenant_of(request: HttpRequest) -> Tenant | None:
    """Whose host the request came to. None on the installation's own."""
    return getattr(request, "host_tenant", None)


def confine(request: HttpRequest, access: Access) -> Access:
    """The part of an access that this request's host serves."""
    return access.within(tenant.parts) if (tenant := tenant_of(request)) else access


def admits(request: HttpRequest, staff: Staff) -> bool:
    """Whether they hold a role at, above or below the host's tenant."""
    if not (tenant := tenant_of(request)):
        return True
    paths = (held.tenant.parts if held.tenant else () for held in staff.memberships.select_related("tenant"))
    return any(path[: len(tenant.parts)] == tenant.parts[: len(path)] for path in paths)


def serves(request: HttpRequest, tenant: Tenant | None) -> bool:
    return not (owner := tenant_of(request)) or (tenant is not None and tenant.parts[: len(owner.parts)] == owner.parts)


def owner(tenant: Tenant | None) -> Tenant | None:
    """The nearest tenant, at or above this one, that has a host."""
    return next((each for each in reversed(tenant.lineage if tenant else []) if each.host), None)


def url_for(tenant: Tenant | None) -> str:
    """Where a tenant's staff and agents reach us: its host, with the installation's scheme and port."""
    if not (found := owner(tenant)):
        return base_url()
    base = urlsplit(base_url())
    return f"{base.scheme}://{found.host}" + (f":{base.port}" if base.port else "")


def url_for_staff(staff: Staff | None) -> str:
    """Where to send someone to sign in. A host's owner could listen in, so only their own accounts go to it."""
    return url_for(staff.home if staff else None)


def api_url(request: HttpRequest, tenant: Tenant) -> str:
    """For the snippets that a page hands to a tenant's developers."""
    return url_for(tenant) if owner(tenant) else settings.BASE_URL or request.build_absolute_uri("/").rstrip("/")


def _is_own(host: str) -> bool:
    """Only names count: under a pattern such as `.example.com`, a brand may take one."""
    return any(host == allowed.lower().removeprefix(".") for allowed in settings.ALLOWED_HOSTS)
