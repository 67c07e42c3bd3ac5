"""The routes of the Agents section."""

from django.urls import path

from memadmin.agents.views import agents, playground

app_name = "agents"
urlpatterns = [
    path("agents/", agents.agents, name="agents"),
    path("agents/from-env/", playground.from_env, name="agent_from_env"),
    path("agents/<int:pk>/", agents.agent, name="agent"),
    path("agents/<int:pk>/playground/", playground.playground, name="agent_playground"),
    path("agents/<int:pk>/snippets/", agents.snippets, name="agent_snippets"),
    path("agents/<int:pk>/settings/", agents.settings, name="agent_settings"),
    path("agents/<int:pk>/delete/", agents.delete, name="delete_agent"),
]
