"""The routes of an agent's keys."""

from django.urls import path

from memadmin.agents.keys import views

app_name = "keys"
urlpatterns = [
    path("agents/<int:pk>/keys/", views.keys, name="agent_keys"),
    path("agents/keys/<slug:prefix>/rotate/", views.rotate, name="rotate_key"),
    path("agents/keys/<slug:prefix>/revoke/", views.revoke, name="revoke_key"),
]
