"""The progress of surveys, which a page with counts polls."""

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from memadmin.insights.surveys.models import Survey
from memadmin.tenants.middleware import StaffRequest


def render_progress(request: StaffRequest, surveys: list[Survey]) -> HttpResponse:
    """Render the running surveys or, once they have ended, have the page reloaded with its new counts."""
    return render(request, "insights/surveys.html", {"surveys": surveys}) if surveys else HttpResponseClientRefresh()
