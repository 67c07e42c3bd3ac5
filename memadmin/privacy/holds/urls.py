"""The routes of legal holds."""

from django.urls import path

from memadmin.privacy.holds import views

app_name = "holds"
urlpatterns = [
    path("privacy/holds/", views.listing, name="holds"),
    path("privacy/holds/<int:pk>/release/", views.release, name="release_hold"),
]
