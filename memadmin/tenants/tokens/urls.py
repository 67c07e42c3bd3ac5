"""The routes of service tokens."""

from django.urls import path

from memadmin.tenants.tokens import views

app_name = "tokens"
urlpatterns = [
    path("settings/tokens/", views.tokens, name="tokens"),
    path("settings/tokens/<slug:prefix>/revoke/", views.revoke, name="revoke_token"),
]
