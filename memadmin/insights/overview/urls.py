"""The routes of the Overview."""

from django.urls import path

from memadmin.insights.overview import views

app_name = "overview"
urlpatterns = [
    path("overview/", views.overview, name="overview"),
    path("overview/count/", views.recount, name="recount_overview"),
]
