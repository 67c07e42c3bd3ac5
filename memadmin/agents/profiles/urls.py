"""The routes of an agent's Profile tab."""

from django.urls import path

from memadmin.agents.profiles import views

app_name = "profiles"
urlpatterns = [path("agents/<int:pk>/profile/", views.profile, name="agent_profile")]
