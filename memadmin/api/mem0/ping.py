"""The handshake."""

from django.http import HttpResponse

from memadmin.api.auth import AgentRequest
from memadmin.api.mem0 import schemas, serializers


def ping(request: AgentRequest) -> HttpResponse:
    """Check a key, and learn its org, project and app. Mem0's clients call this when they are made."""
    tenant = request.tenant
    return serializers.reply(
        schemas.Ping(
            status="ok", org_id=tenant.org.slug, project_id=tenant.project.slug, app_id=tenant.app_id, user_email=None
        )
    )
