"""The route that opens the Privacy section."""

from django.urls import path

from memadmin.privacy import views

app_name = "privacy"
urlpatterns = [path("privacy/", views.privacy, name="privacy")]
