"""Every route. Each view says who may reach it; see `tenants.middleware`."""

from django.urls import include, path

from memadmin import error_views
from memadmin.agents.extraction.views import extractor
from memadmin.site.monitoring import probes
from memadmin.site.views import backend, first_steps

urlpatterns = [
    path("", include("memadmin.api.urls")),  # First, being asked most.
    path("", first_steps.home, name="home"),
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("metrics", probes.metrics, name="metrics"),
    path("projects/new/", first_steps.new_project, name="new_project"),
    path("connect/", first_steps.connect_agent, name="connect_agent"),
    path("connect/<int:key_id>/first-memory/", first_steps.first_memory, name="first_memory"),
    path("settings/backend/", backend.backend, name="backend"),
    path("settings/backend/health/", backend.health, name="backend_health"),
    path("settings/extractor/", extractor, name="extractor"),
    path("tenants/", include("memadmin.site.tenant_admin.urls")),
    path("", include("memadmin.audit.urls")),
    path("", include("memadmin.insights.urls")),
    path("", include("memadmin.memories.urls")),
    path("", include("memadmin.privacy.urls")),
    path("", include("memadmin.tenants.urls")),
    path("", include("memadmin.agents.urls")),
]

handler400 = error_views.bad_request
handler404 = error_views.not_found
handler500 = error_views.server_error
