"""The routes of the switcher, of the first run, and of the Backend and Search tabs."""

from django.urls import path

from memadmin.site import views
from memadmin.site.demo.views import open_portal
from memadmin.site.search_settings.views import search_settings
from memadmin.tenants.views import suggest_tenants

app_name = "site"
urlpatterns = [
    path("", views.home, name="home"),
    path("switch/", views.switch, name="switch"),
    path("tenant-options/", suggest_tenants, name="tenant_options"),
    path("people/<slug:digest>/demo-portal/", open_portal, name="demo_portal"),
    path("projects/new/", views.new_project, name="new_project"),
    path("connect/", views.connect_agent, name="connect_agent"),
    path("connect/<int:key_id>/first-memory/", views.first_memory, name="first_memory"),
    path("settings/backend/", views.backend, name="backend"),
    path("settings/search/", search_settings, name="search_settings"),
    path("settings/backend/health/", views.health, name="backend_health"),
]
