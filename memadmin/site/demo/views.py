"""Stands in for a partner's app, which would ask for the link to a person's own page."""

from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memadmin.agents.keys.api_keys import get_key_access
from memadmin.agents.models import Key
from memadmin.core.access import Permission
from memadmin.core.errors import NotFound
from memadmin.memories.read import staff_reads
from memadmin.privacy.portal import visits
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_POST
@requires_permission(Permission.WRITE)
def open_portal(request: StaffRequest, digest: str) -> HttpResponse:
    if not settings.DEMO:
        raise NotFound("Only the demo lets staff open a person's own page.")
    person, home = staff_reads.get_person(request.access, digest, Permission.WRITE)
    keys = Key.objects.filter(agent__tenant=home, agent__read_only=False, person="").order_by("pk")
    key = next((key for key in keys if key.live), None)
    if not key:
        raise NotFound("This tenant has no key that could ask for the link. Issue one under Agents.")
    url, _ = visits.issue_link(get_key_access(key), key, person.user_id, app_id=person.app_id or None)
    return redirect(urlsplit(url).path)
