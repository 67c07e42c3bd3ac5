"""Prometheus metrics. Every label comes from the code, so none can name a tenant or a person."""

import os
from collections.abc import Iterator
from importlib.metadata import version

from django.apps import apps
from django.db import DatabaseError
from django.db.models import Count
from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from memadmin.backends.inference.registry import has_model
from memadmin.core.jobs import Job
from memadmin.site.scheduler import measure_backlog

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # With it, each process counts in a file there, and any can add them up.

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
_registry = CollectorRegistry()
_requests = Counter("memadmin_requests", "Requests answered.", ["route", "method", "status"], registry=_registry)
_seconds = Histogram(
    "memadmin_request_seconds", "Time until an answer began.", ["route"], registry=_registry, buckets=_BUCKETS
)


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    _requests.labels(route, method, status).inc()
    _seconds.labels(route).observe(seconds)


def render_metrics() -> bytes:
    registry = CollectorRegistry()
    registry.register(MultiProcessCollector(None) if FOLDER_VARIABLE in os.environ else _registry)
    registry.register(_StateCollector())
    return generate_latest(registry)


class _StateCollector:
    """Reads the state of jobs and tasks at each scrape, so it covers the workers on every machine."""

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("memadmin_info", "The release that is running.", labels=["version"])
        info.add_metric([version("memadmin")], 1)
        yield info
        yield GaugeMetricFamily("memadmin_model_ready", "Whether this machine has the embedding model.", has_model())
        try:
            gauges = [_measure_jobs(), *_measure_queue()]
        except DatabaseError:
            gauges = []
        yield GaugeMetricFamily("memadmin_database_up", "Whether the database answers.", bool(gauges))
        yield from gauges


def _measure_jobs() -> Metric:
    jobs = GaugeMetricFamily("memadmin_jobs", "Jobs that are running or have failed.", labels=["kind", "state"])
    states = [Job.State.RUNNING.value, Job.State.FAILED.value]
    for model in (model for model in apps.get_models() if issubclass(model, Job)):
        counts = dict(model._default_manager.filter(state__in=states).values_list("state").annotate(Count("pk")))
        for state in states:
            jobs.add_metric([model._meta.label_lower, state], counts.get(state, 0))
    return jobs


def _measure_queue() -> Iterator[Metric]:
    count, since = measure_backlog()
    longest = (timezone.now() - since).total_seconds() if since else 0
    yield GaugeMetricFamily("memadmin_tasks_waiting", "Jobs and periodic tasks that are queued.", count)
    yield GaugeMetricFamily("memadmin_task_wait_seconds", "How long the oldest of them has waited.", longest)
