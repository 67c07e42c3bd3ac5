"""Every route. Each view says who may reach it; see `tenants.gate`."""

from django.urls import include, path

urlpatterns = [
    path("", include("memadmin.tenants.urls")),
    path("", include("memadmin.agents.api.urls")),
]
