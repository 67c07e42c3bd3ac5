"""Every route. Each view says who may reach it; see `tenants.gate`."""

from django.urls import include, path

from memadmin.agents.extraction.views import extractor
from memadmin.site import backend_page, errors, first_steps
from memadmin.site.monitoring import probes

urlpatterns = [
    path("", include("memadmin.agents.api.urls")),  # First, being asked most.
    path("", first_steps.home, name="home"),
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("metrics", probes.metrics, name="metrics"),
    path("projects/new/", first_steps.new_project, name="new_project"),
    path("connect/", first_steps.connect_agent, name="connect_agent"),
    path("connect/<int:key_id>/first-memory/", first_steps.first_memory, name="first_memory"),
    path("settings/backend/", backend_page.backend, name="backend"),
    path("settings/backend/health/", backend_page.health, name="backend_health"),
    path("settings/extractor/", extractor, name="extractor"),
    path("tenants/", include("memadmin.site.partners.urls")),
    path("", include("memadmin.audit.urls")),
    path("", include("memadmin.insights.urls")),
    path("", include("memadmin.memories.urls")),
    path("", include("memadmin.privacy.urls")),
    path("", include("memadmin.tenants.urls")),
    path("", include("memadmin.agents.views.urls")),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
