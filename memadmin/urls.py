"""Every route. Each feature has its own namespace, and each view says who may open it: see `tenants.middleware`."""

from django.urls import include, path

from memadmin import error_views

urlpatterns = [
    path("", include("memadmin.api.urls")),  # First, because it gets most requests.
    path("", include("memadmin.agents.urls")),
    path("", include("memadmin.agents.extraction.urls")),
    path("", include("memadmin.agents.keys.urls")),
    path("", include("memadmin.agents.profiles.urls")),
    path("", include("memadmin.audit.urls")),
    path("", include("memadmin.insights.explain.urls")),
    path("", include("memadmin.insights.overview.urls")),
    path("", include("memadmin.insights.review.urls")),
    path("", include("memadmin.insights.undo.urls")),
    path("", include("memadmin.memories.masking.urls")),
    path("", include("memadmin.memories.transfer.urls")),
    path("", include("memadmin.notifications.alerts.urls")),
    path("", include("memadmin.notifications.webhooks.urls")),
    path("", include("memadmin.privacy.urls")),
    path("", include("memadmin.privacy.erasure.urls")),
    path("", include("memadmin.privacy.evidence.urls")),
    path("", include("memadmin.privacy.holds.urls")),
    path("", include("memadmin.privacy.portal.urls")),
    path("", include("memadmin.privacy.requests.urls")),
    path("", include("memadmin.privacy.retention.urls")),
    path("", include("memadmin.site.urls")),
    path("", include("memadmin.site.monitoring.urls")),
    path("", include("memadmin.site.tenant_admin.urls")),
    path("", include("memadmin.tenants.brands.urls")),
    path("", include("memadmin.tenants.sso.urls")),  # Before signin, or a link's token would match "sso".
    path("", include("memadmin.tenants.signin.urls")),
    path("", include("memadmin.tenants.team.urls")),
    path("", include("memadmin.tenants.tokens.urls")),
    path("", include("memadmin.memories.urls")),  # After transfer, or a memory's handle would match "export".
]

handler400 = error_views.bad_request
handler404 = error_views.not_found
handler500 = error_views.server_error
