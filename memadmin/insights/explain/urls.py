"""The routes of traces, and of the page that explains a search."""

from django.urls import path

from memadmin.insights.explain import views
from memadmin.tenants.views import edit_policy

app_name = "explain"
urlpatterns = [
    path("traces/", views.traces, name="traces"),
    path("traces/explain/", views.explain, name="explain"),
    path("settings/traces/", edit_policy, {"policy": "trace_days", "title": "Traces"}, name="trace_policy"),
]
