from django.urls import path

from memadmin.site.views import backend, first_steps

app_name = "site"
urlpatterns = [
    path("", first_steps.home, name="home"),
    path("projects/new/", first_steps.new_project, name="new_project"),
    path("connect/", first_steps.connect_agent, name="connect_agent"),
    path("connect/<int:key_id>/first-memory/", first_steps.first_memory, name="first_memory"),
    path("settings/backend/", backend.backend, name="backend"),
    path("settings/backend/health/", backend.health, name="backend_health"),
]
