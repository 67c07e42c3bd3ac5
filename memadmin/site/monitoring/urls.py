"""The routes of the probes and the metrics."""

from django.urls import path

from memadmin.site.monitoring import probes

app_name = "monitoring"
urlpatterns = [
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("metrics", probes.metrics, name="metrics"),
]
