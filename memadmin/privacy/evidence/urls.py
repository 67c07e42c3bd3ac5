"""The route of the Evidence tab."""

from django.urls import path

from memadmin.privacy.evidence import views

app_name = "evidence"
urlpatterns = [path("privacy/evidence/", views.evidence, name="evidence")]
