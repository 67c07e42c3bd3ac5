"""The routes of the Agents section."""

from django.urls import path

from memadmin.agents.views import keys, pages, profile, settings, trials

urlpatterns = [
    path("agents/", pages.agents, name="agents"),
    path("agents/from-env/", trials.from_env, name="agent_from_env"),
    path("agents/<int:pk>/", pages.agent, name="agent"),
    path("agents/<int:pk>/profile/", profile.profile, name="agent_profile"),
    path("agents/<int:pk>/keys/", keys.keys, name="agent_keys"),
    path("agents/<int:pk>/playground/", trials.playground, name="agent_playground"),
    path("agents/<int:pk>/snippets/", pages.snippets, name="agent_snippets"),
    path("agents/<int:pk>/settings/", settings.settings, name="agent_settings"),
    path("agents/<int:pk>/delete/", settings.delete, name="delete_agent"),
    path("agents/keys/<slug:prefix>/rotate/", keys.rotate, name="rotate_key"),
    path("agents/keys/<slug:prefix>/revoke/", keys.revoke, name="revoke_key"),
]
