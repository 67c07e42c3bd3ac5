"""Says who is cut off when a brand's host name is changed or cleared."""

from dataclasses import dataclass

from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.models import Invitation


@dataclass(frozen=True)
class HostUsage:
    """Counts who is sent to a tenant's own host."""

    staff: int
    links: int  # Invitations, sign-in links and reset links that are still to be opened.


def format_warning(host: str) -> str:
    return f"{host} stops answering at once, for staff, for agents, and for the links that were sent out."


def count_users(access: Access, tenant: Tenant) -> HostUsage:
    """Count in the tenant, and in those below it that have no host of their own."""
    below = list_accessible_tenants(access.within(tenant.parts), Permission.MANAGE)
    served = [descendant for descendant in below if hosts.find_host_owner(descendant) == tenant]
    invitations = Invitation.objects.filter(tenant__in=served, expires_at__gt=timezone.now())
    sign_in_links = SignInLink.objects.filter(staff__home__in=served, expires_at__gt=timezone.now())
    staff = Staff.objects.filter(memberships__tenant__in=served).distinct()
    return HostUsage(staff=staff.count(), links=invitations.count() + sign_in_links.count())
