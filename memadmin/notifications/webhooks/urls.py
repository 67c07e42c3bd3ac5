"""The routes of the Webhooks section."""

from django.urls import path

from memadmin.notifications.webhooks import views

app_name = "webhooks"
urlpatterns = [
    path("webhooks/", views.listing, name="webhooks"),
    path("webhooks/new/", views.new, name="new_webhook"),
    path("webhooks/<int:pk>/", views.detail, name="webhook"),
    path("webhooks/<int:pk>/settings/", views.settings, name="webhook_settings"),
    path("webhooks/<int:pk>/rotate/", views.rotate, name="rotate_secret"),
]
