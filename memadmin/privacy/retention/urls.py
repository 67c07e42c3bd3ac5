"""The routes of retention rules."""

from django.urls import path

from memadmin.privacy.retention import views

app_name = "retention"
urlpatterns = [
    path("privacy/retention/", views.retention, name="retention"),
    path("privacy/retention/new/", views.new_rule, name="new_rule"),
    path("privacy/retention/<int:pk>/", views.retention_rule, name="retention_rule"),
    path("privacy/retention/<int:pk>/run/", views.run_rule, name="run_rule"),
    path("privacy/retention/<int:pk>/remove/", views.remove_rule, name="remove_rule"),
]
