"""The routes of the Agents section."""

from django.urls import path

from memadmin.agents import views

app_name = "agents"
urlpatterns = [
    path("agents/", views.agents, name="agents"),
    path("agents/from-env/", views.from_env, name="agent_from_env"),
    path("agents/<int:pk>/", views.agent, name="agent"),
    path("agents/<int:pk>/playground/", views.playground, name="agent_playground"),
    path("agents/<int:pk>/snippets/", views.snippets, name="agent_snippets"),
    path("agents/<int:pk>/settings/", views.settings, name="agent_settings"),
    path("agents/<int:pk>/delete/", views.delete, name="delete_agent"),
]
