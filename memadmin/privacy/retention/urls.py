"""The routes of the Retention tab."""

from django.urls import path

from memadmin.privacy.retention import views

urlpatterns = [
    path("", views.retention, name="retention"),
    path("new/", views.new_rule, name="new_rule"),
    path("<int:pk>/", views.retention_rule, name="retention_rule"),
    path("<int:pk>/run/", views.run_rule, name="run_rule"),
    path("<int:pk>/remove/", views.remove_rule, name="remove_rule"),
]
