"""The route of the Alerts section."""

from django.urls import path

from memadmin.notifications.alerts import views

app_name = "alerts"
urlpatterns = [path("alerts/", views.listing, name="alerts")]
