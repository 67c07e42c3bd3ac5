"""The routes of the Extractor tab."""

from django.urls import path

from memadmin.agents.extraction import views

app_name = "extraction"
urlpatterns = [path("settings/extractor/", views.extractor, name="extractor")]
