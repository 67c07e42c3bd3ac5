"""Installations with data folders of their own, on one database."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from django.db import connection
from django.urls import reverse

from memadmin.core.db.engines.postgresql.base import find_unmet_requirement
from memadmin.core.secrets import SECRET_SETTINGS
from memadmin.site import periodic_tasks
from memadmin.site.scheduler import Scheduler
from tests import databases
from tests.live import Installation, wait_for
from tests.site.test_monitoring import BEARER, TOKEN, samples
from tests.site.test_serve import descendants

pytestmark = pytest.mark.slow

SECRETS = {f"MEMADMIN_{name.upper()}_SECRET": name * 12 for name in SECRET_SETTINGS}


def one_line(done):
    assert (done.returncode, done.stdout) == (1, "")
    [message] = done.stderr.splitlines()
    return message


@pytest.mark.postgresql
def test_machines_start_together_on_an_empty_database_and_share_all(tmp_path):
    shared = SECRETS | {"DATABASE_URL": databases.create(), "MEMADMIN_FILES": tmp_path / "files"}
    shared |= {"MEMADMIN_EMBEDDING_MODEL": "", "MEMADMIN_METRICS_TOKEN": TOKEN}
    front, back = (Installation(tmp_path / name, **shared) for name in ("front", "back"))
    with back.start("--only", "jobs") as worker, front.serve("--only", "web", "--workers", 2) as web:
        back.run("tenant", "add", "acme/bot")
        link = httpx.URL(back.run("staff", "add", "ada@example.com", "--role", "operator").strip()).path
        with httpx.Client(base_url=web.url, follow_redirects=True, timeout=60) as browser:

            def post(path, files=None, **data):
                data["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
                return browser.post(path, data=data, files=files).raise_for_status()

            browser.get(link)
            post(link)
            # Too many to be imported in the request, so the other machine reads what this one stored.
            sheet = "memory,user_id\n" + "".join(f"Fact {n},alice\n" for n in range(450))
            page = post(reverse("transfer:import"), {"file": ("facts.csv", sheet)}, tenant="acme/bot").url
            wait_for(lambda: back.query("SELECT state FROM memories_upload") == [("done",)], "the check")
            post(page, act="confirm")
            wait_for(lambda: back.query("SELECT count(*) FROM local_row") == [(450,)], "the import")

            assert len(descendants(web.process.pid)) >= 3
            for _ in range(20):  # Each on a new connection, which either process may take.
                browser.get("/readyz", headers={"Connection": "close"}).raise_for_status()
            counted = samples(browser.get("/metrics", headers=BEARER).text)
            assert counted["memadmin_requests_total", "GET", "readyz", "200"] == 20
        assert "Working on jobs" in worker.log
        assert not re.search("ERROR|Traceback", worker.log + web.log)
    assert {path.name for site in (front, back) for path in site.data_dir.iterdir()} == {"address"}


@pytest.mark.postgresql
def test_a_machine_without_the_secrets_is_refused_and_a_rotation_is_not(tmp_path):
    first = Installation(tmp_path / "first", **SECRETS)
    first.run("tenant", "add", "acme")

    def second(**secrets):
        return Installation(tmp_path / "second", DATABASE_URL=first.env["DATABASE_URL"], **SECRETS | secrets)

    refused = second(MEMADMIN_HASH_SECRET="other", MEMADMIN_SIGNING_SECRET=None).attempt("tenant", "list")
    assert "Set MEMADMIN_HASH_SECRET, MEMADMIN_SIGNING_SECRET as on the other machines" in one_line(refused)
    assert "acme" in second(MEMADMIN_SESSION_SECRET="rotated").run("tenant", "list")


@pytest.mark.sqlite
def test_another_hash_secret_is_refused_on_sqlite_too(tmp_path):
    Installation(tmp_path).run("tenant", "add", "acme")
    refused = Installation(tmp_path, MEMADMIN_HASH_SECRET="other").attempt("tenant", "list")
    assert "written with another hash secret" in one_line(refused)


@pytest.mark.django_db(transaction=True)
def test_a_periodic_task_is_not_done_twice_at_once(monkeypatch):
    runs, finish = [], threading.Event()

    def work():
        runs.append(1)
        finish.wait(60)

    def as_another_worker():
        Scheduler().run("slow")
        connection.close()

    monkeypatch.setitem(periodic_tasks.PERIODIC_TASKS, "slow", periodic_tasks.PeriodicTask(work, timedelta(0)))
    with ThreadPoolExecutor() as pool:
        pool.submit(as_another_worker)
        wait_for(lambda: runs, "the first worker")
        Scheduler().run("slow")
        finish.set()
    assert len(runs) == 1
    Scheduler().run("slow")
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("available", "installed", "said"),
    [
        (None, None, "needs pgvector 0.8 or later, and the PostgreSQL server has none"),
        ("0.7.4", None, "server has 0.7.4"),
        ("0.8.1", "0.6.0", "ALTER EXTENSION vector UPDATE"),
        ("0.8.0", None, "^$"),
        ("0.10.0", "0.10.0", "^$"),
    ],
)
def test_a_missing_or_old_pgvector_is_named(available, installed, said):
    assert re.search(said, find_unmet_requirement("UTF8", available, installed))


@pytest.mark.postgresql
def test_a_database_that_will_not_do_gets_one_message(tmp_path):
    def said(url, *command):
        return one_line(Installation(tmp_path, DATABASE_URL=url).attempt(*command))

    old = databases.create()
    databases.query(
        old, "CREATE EXTENSION vector; UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'"
    )
    assert "this database has 0.7.4" in said(old, "serve", "--port", 0)
    assert "Cannot open the database" in said(f"{old}_missing", "migrate")
