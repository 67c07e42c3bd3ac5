import json
import logging
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from memadmin.core.logs import JsonFormatter, TextFormatter
from memadmin.privacy.erasure.models import CleanUp
from memadmin.site.models import TaskSchedule
from memadmin.site.monitoring import metrics, probes
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from memadmin.tenants.models import Tenant
from tests.live import Installation

TOKEN = "a-token-for-prometheus"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PROXYS = "0123456789abcdef" * 2

pytestmark = pytest.mark.django_db


def samples(text):
    """Each value, by its name and then its labels' values in the order of their names."""
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name, *(each.labels[name] for name in sorted(each.labels))): each.value for each in found}


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = TOKEN
    return lambda: samples(client.get("/metrics", headers=BEARER | {"Host": "10.1.2.3:8000"}).text)


def fail(*args, **kwargs):
    raise OperationalError("alice")


@pytest.mark.parametrize("given", ["", "Bearer wrong", TOKEN, "Bearer é"])
def test_metrics_need_their_token(client, scrape, given):
    refused = client.get("/metrics", headers={"Authorization": given})
    assert (refused.status_code, "memadmin_" in refused.text) == (401, False)


def test_requests_are_counted_by_route_and_nothing_that_a_caller_wrote_is_a_label(client, scrape):
    before = scrape()
    client.get("/healthz?user=alice")
    client.generic("ALICE", "/alice/")
    grown = {key: value - before.get(key, 0) for key, value in scrape().items()}
    assert grown["memadmin_requests_total", "GET", "healthz", "200"] == 1
    assert grown["memadmin_requests_total", "other", "no route", "404"] == 1
    assert grown["memadmin_request_seconds_count", "healthz"] == 1
    assert "alice" not in str(grown).lower()


def test_metrics_show_jobs_the_queue_and_a_database_that_is_down(scrape, monkeypatch):
    TaskSchedule.objects.bulk_create(TaskSchedule(name, timezone.now() + timedelta(1)) for name in PERIODIC_TASKS)
    CleanUp.objects.create(state="failed")
    CleanUp.objects.create().start()
    found = scrape()
    assert [found["memadmin_jobs", "privacy.cleanup", state] for state in ("failed", "running")] == [1, 1]
    assert found["memadmin_tasks_waiting",] == found["memadmin_database_up",] == 1
    assert found["memadmin_task_wait_seconds",] > 0
    monkeypatch.setattr(metrics, "_measure_jobs", fail)
    assert scrape()["memadmin_database_up",] == 0


def test_readiness_names_what_is_wrong(client, monkeypatch):
    def answer():
        response = client.get("/readyz", headers={"Host": "10.1.2.3"})
        return response.status_code, response.text.strip()

    monkeypatch.setattr(probes, "_seen_migrated", False)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE django_migrations SET app = 'aside' WHERE app = 'sessions'")
        assert answer() == (503, "The database is not migrated.")
        cursor.execute("UPDATE django_migrations SET app = 'sessions' WHERE app = 'aside'")
    assert answer() == (200, "ok")
    with connection.execute_wrapper(fail):
        assert answer() == (503, "The database does not answer.")


@pytest.mark.postgresql
def test_a_standby_is_not_ready(client):
    connection.cursor().execute("SET TRANSACTION READ ONLY")
    assert client.get("/readyz").text == "The database takes no writes.\n"


@pytest.mark.parametrize(("proxies", "given", "kept"), [(1, PROXYS, True), (0, PROXYS, False), (1, "alice", False)])
def test_only_a_proxys_request_id_is_kept(client, settings, proxies, given, kept):
    settings.PROXY_COUNT = proxies
    known_by = client.get("/healthz", headers={"X-Request-ID": given}).headers["X-Request-ID"]
    assert (known_by == given, len(known_by)) == (kept, 32)


def test_a_request_and_its_error_are_logged_under_its_id(client, caplog, monkeypatch):
    monkeypatch.setattr(Tenant.objects, "exists", lambda: {}["ali" + "ce"])
    caplog.set_level(logging.INFO, "memadmin.requests")
    caplog.handler.setFormatter(JsonFormatter())
    client.raise_request_exception = False
    known_by = client.get("/healthz?user=alice").headers["X-Request-ID"]
    error, request = map(json.loads, caplog.text.splitlines())
    assert error.items() >= {"level": "error", "error": "KeyError", "request_id": known_by}.items()
    assert request.items() >= {"method": "GET", "route": "healthz", "status": 500, "request_id": known_by}.items()
    assert "alice" not in caplog.text
    assert f"[{known_by}]: 500 at healthz" in TextFormatter().format(caplog.records[0])


@pytest.mark.slow
def test_djangos_deployment_check_is_clean_behind_https(tmp_path):
    site = Installation(tmp_path, MEMADMIN_BASE_URL="https://memadmin.example.com")
    assert "no issues" in site.run("check", "--deploy", "--fail-level", "WARNING")
