"""A brand's host name. It is looked up on each request, so a change applies at once in every process."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.utils import timezone

from memadmin.core.access import Access, Permission, path_contains, paths_overlap
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.web.links import get_base_url
from memadmin.tenants.models import Staff, Tenant, get_parts
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.models import Invitation

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
HOST_NAME = re.compile(rf"(?=.{{1,253}}\Z)({_LABEL}\.)+(?=[a-z]){_LABEL}")


def clean_host(text: str, tenant: Tenant | None) -> str:
    """Return the name as browsers send it, if it is free for this tenant. A pasted address is accepted."""
    if not text.strip():
        return ""
    try:
        host = re.sub(r"^https?://|\.?/?$", "", text.strip().lower()).encode("idna").decode()
    except UnicodeError:
        host = ""
    if not HOST_NAME.fullmatch(host):
        raise Invalid("Write a host name like memory.example.com, with no port or path.", field="host")
    if _is_own_host(host):
        raise Conflict("That is this installation's own host name, which serves every tenant.", field="host")
    if Tenant.objects.filter(host=host).exclude(pk=tenant.pk if tenant else 0).exists():
        raise make_in_use_error()
    return host


def make_in_use_error() -> Conflict:
    return Conflict("That host name is already in use.", field="host")


def host_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Let a brand's host past Django's checks of Host and Origin, which still decide on every other name."""

    def middleware(request: HttpRequest) -> HttpResponse:
        host, port = split_domain_port(request.META.get("HTTP_HOST", ""))
        may_be_brand = not _is_own_host(host) and HOST_NAME.fullmatch(host)
        tenant = Tenant.objects.filter(host=host).first() if may_be_brand else None
        if tenant:
            if settings.BASE_URL:  # A proxy may have ended TLS, and dropped the port.
                base = urlsplit(settings.BASE_URL)
                request.META["wsgi.url_scheme"] = base.scheme
                port = str(base.port or "")
            vars(request).update(host_tenant=tenant, get_host=lambda: f"{host}:{port}" if port else host)
        return get_response(request)

    return middleware


def get_host_tenant(request: HttpRequest) -> Tenant | None:
    """Return the tenant whose host the request came to, or None on the installation's own."""
    return getattr(request, "host_tenant", None)


def restrict_to_host(request: HttpRequest, access: Access) -> Access:
    return access.within(get_parts(get_host_tenant(request)))


def admits_staff(request: HttpRequest, staff: Staff) -> bool:
    """Return whether they have a role at, above or below the host's tenant. The installation's host admits everyone."""
    tenant = get_host_tenant(request)
    roles = staff.memberships.select_related("tenant")
    return not tenant or any(paths_overlap(get_parts(role.tenant), tenant.parts) for role in roles)


def serves_tenant(request: HttpRequest, tenant: Tenant | None) -> bool:
    return path_contains(get_parts(get_host_tenant(request)), get_parts(tenant))


def find_host_owner(tenant: Tenant | None) -> Tenant | None:
    """Return the nearest tenant, at or above this one, that has a host."""
    return next((ancestor for ancestor in reversed(tenant.lineage if tenant else []) if ancestor.host), None)


def get_tenant_url(tenant: Tenant | None) -> str:
    """Return the URL for a tenant's staff and agents: its host, with the installation's scheme and port."""
    host_owner = find_host_owner(tenant)
    if not host_owner:
        return get_base_url()
    base = urlsplit(get_base_url())
    return f"{base.scheme}://{host_owner.host}" + (f":{base.port}" if base.port else "")


def get_host_name(tenant: Tenant) -> str:
    return urlsplit(get_tenant_url(tenant)).hostname or ""


def get_staff_url(staff: Staff | None) -> str:
    """Return where someone signs in. A host's owner could listen in, so only that owner's accounts are sent to it."""
    return get_tenant_url(staff.home if staff else None)


def get_api_url(request: HttpRequest, tenant: Tenant | None) -> str:
    """Return the base URL for the snippets that a page shows to a tenant's developers."""
    if find_host_owner(tenant):
        return get_tenant_url(tenant)
    return settings.BASE_URL or request.build_absolute_uri("/").rstrip("/")


def _is_own_host(host: str) -> bool:
    """Return whether ALLOWED_HOSTS names the host exactly. A brand may take a name under `.example.com`."""
    return any(host == allowed.lower().removeprefix(".") for allowed in settings.ALLOWED_HOSTS)


@dataclass(frozen=True)
class HostUsage:
    """Counts who is sent to a tenant's own host."""

    staff: int
    links: int  # Invitations, sign-in links and reset links that are still to be opened.


def format_change_warning(host: str) -> str:
    return f"{host} stops answering at once, for staff, for agents, and for the links that were sent out."


def count_users(access: Access, tenant: Tenant) -> HostUsage:
    """Count who is cut off if the host changes: in the tenant, and in those below it with no host of their own."""
    below = list_accessible_tenants(access.within(tenant.parts), Permission.MANAGE)
    served = [descendant for descendant in below if find_host_owner(descendant) == tenant]
    invitations = Invitation.objects.filter(tenant__in=served, expires_at__gt=timezone.now())
    sign_in_links = SignInLink.objects.filter(staff__home__in=served, expires_at__gt=timezone.now())
    staff = Staff.objects.filter(memberships__tenant__in=served).distinct()
    return HostUsage(staff=staff.count(), links=invitations.count() + sign_in_links.count())
