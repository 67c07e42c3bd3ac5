"""The routes of the Agents section."""

from django.urls import path

from memadmin.agents.keys import views
from memadmin.agents.profiles import views as profile_views
from memadmin.agents.views import agents, playground, settings

urlpatterns = [
    path("agents/", agents.agents, name="agents"),
    path("agents/from-env/", playground.from_env, name="agent_from_env"),
    path("agents/<int:pk>/", agents.agent, name="agent"),
    path("agents/<int:pk>/profile/", profile_views.profile, name="agent_profile"),
    path("agents/<int:pk>/keys/", views.keys, name="agent_keys"),
    path("agents/<int:pk>/playground/", playground.playground, name="agent_playground"),
    path("agents/<int:pk>/snippets/", agents.snippets, name="agent_snippets"),
    path("agents/<int:pk>/settings/", settings.settings, name="agent_settings"),
    path("agents/<int:pk>/delete/", settings.delete, name="delete_agent"),
    path("agents/keys/<slug:prefix>/rotate/", views.rotate, name="rotate_key"),
    path("agents/keys/<slug:prefix>/revoke/", views.revoke, name="revoke_key"),
]
