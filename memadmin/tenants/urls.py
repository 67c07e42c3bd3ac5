"""Gathers the routes of signing in, of brands and of the Staff pages."""

from django.urls import include, path

urlpatterns = [
    path("", include("memadmin.tenants.signin.urls")),
    path("", include("memadmin.tenants.brands.urls")),
    path("", include("memadmin.tenants.team.urls")),
]
