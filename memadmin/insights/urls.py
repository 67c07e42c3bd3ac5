"""The routes of support's tools."""

from django.urls import URLPattern, URLResolver, path

from memadmin.insights.explain import views as explain
from memadmin.insights.overview import views as overview
from memadmin.insights.review import views as review
from memadmin.insights.undo import views as undo
from memadmin.tenants.views import edit_policy

urlpatterns: list[URLPattern | URLResolver] = [
    path("overview/", overview.overview, name="overview"),
    path("overview/count/", overview.recount, name="recount_overview"),
    path("traces/", explain.traces, name="traces"),
    path("traces/explain/", explain.explain, name="explain"),
    path("settings/traces/", edit_policy, {"policy": "trace_days", "title": "Traces"}, name="trace_policy"),
    path("review/", review.review, name="review"),
    path("review/<int:pk>/", review.decide, name="decide"),
    path("trash/undo/", undo.choose, name="undo_run"),
    path("trash/undo/<int:pk>/", undo.rollback, name="rollback"),
    path("settings/review/", review.settings, name="review_rules"),
]
