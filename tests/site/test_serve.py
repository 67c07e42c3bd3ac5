import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from django.db import OperationalError

from memadmin.backends.inference import catalogue
from memadmin.core import limits
from memadmin.core.errors import Invalid
from memadmin.site import periodic_tasks
from memadmin.site.server import bind_address, model_downloads
from memadmin.site.server.web import THREADS
from memadmin.tenants.models import Tenant
from tests import databases
from tests.live import Installation, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("data"), MEMADMIN_EMBEDDING_MODEL="")


def processes():
    """Each living process's parent and command line, by its id."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace")
    rows = (line.split(None, 3) for line in table.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if not state.startswith("Z")}


def children(pid):
    return {child: command for child, (parent, command) in processes().items() if parent == pid}


def descendants(pid):
    return {each for child in children(pid) for each in (child, *descendants(child))}


def healthy(server):
    try:
        return httpx.get(f"{server.url}/healthz", timeout=60).status_code == 200
    except httpx.TransportError:
        return False


@pytest.fixture(scope="module")
def server(site):
    with site.serve() as server:
        yield server


@pytest.fixture(scope="module")
def agent(site, server):
    site.run("tenant", "add", "acme/bot")
    key = site.run("key", "add", "acme/bot", "--agent", "bot").strip()
    headers = {"Authorization": f"Token {key}", "Content-Type": "application/json"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=60) as client:
        yield client


def test_with_no_staff_it_prints_a_link_and_nothing_else(server):
    assert re.fullmatch(rf"{re.escape(server.url)}/sign-in/[\w-]+/\n", server.output.read_text())
    assert server.url.startswith("http://127.0.0.1:")
    assert healthy(server)
    page = httpx.get(server.link, timeout=60)
    assert page.status_code == 200
    assert 'type="password"' in page.text


def test_a_port_in_use_is_refused_with_one_message(site, server):
    port = httpx.URL(server.url).port
    done = site.attempt("serve", "--port", port)
    assert (done.returncode, done.stdout) == (1, "")
    [message] = done.stderr.splitlines()
    assert f"Port {port} is in use" in message


@pytest.mark.sqlite
def test_a_second_server_on_one_folder_is_refused(site, server):
    done = site.attempt("serve", "--port", 0)
    [message] = done.stderr.splitlines()
    assert (done.returncode, "Another `memadmin serve` is running" in message) == (1, True)
    assert (site.data_dir / "address").read_text().strip() == server.url


@pytest.mark.parametrize("args", [["--help"], ["serve", "--demo", "--help"], ["serve", "--version"]], ids=" ".join)
def test_help_makes_no_data_folder(tmp_path, args):
    assert "memadmin" in Installation(tmp_path / "data", DATABASE_URL=None).run(*args)
    assert not list(tmp_path.iterdir())


def test_half_sent_bodies_keep_nobody_waiting(server, agent):
    head = b"POST /v1/memories/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\nAuthorization: %s\r\n\r\n{"
    with ExitStack() as stack:
        for _ in range(2 * THREADS):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)))
            client.sendall(head % agent.headers["Authorization"].encode())
        assert healthy(server)
        assert agent.get("/v1/memories/", params={"user_id": "carol"}).status_code == 200


@pytest.mark.sqlite
def test_readyz_says_when_the_write_lock_is_stuck(site, server):
    with closing(sqlite3.connect(site.data_dir / databases.FILE, timeout=60)) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        answer = httpx.get(f"{server.url}/readyz", timeout=60)
    assert (answer.status_code, answer.text) == (503, "The database is locked.\n")


@pytest.mark.sqlite
def test_a_backup_works_beside_it_and_a_restore_is_refused(site, server, tmp_path):
    site.run("backup", tmp_path / "backup")
    done = site.attempt("restore", tmp_path / "backup", "--yes")
    assert (done.returncode, "Stop it" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert site.query("SELECT action FROM trail_event WHERE action LIKE 'backup.%'") == [("backup.made",)]


def test_a_chunked_body_reaches_the_api(agent):
    body = json.dumps({"messages": [{"role": "user", "content": "Keeps bees"}], "user_id": "carol", "infer": False})
    answer = agent.post("/v1/memories/", content=iter([body[:9].encode(), body[9:].encode()]))
    assert answer.request.headers["Transfer-Encoding"] == "chunked"
    assert answer.status_code == 200
    assert "Keeps bees" in agent.get("/v1/memories/", params={"user_id": "carol"}).text


def test_a_chunked_body_over_the_limit_is_too_large(agent):
    assert agent.post("/v1/memories/", content=iter([b"{}", b" " * (limits.BODY_BYTES - 1)])).status_code == 413


def test_the_log_holds_no_path_text_or_key(site, server, agent):
    # Each database's error quotes the text.
    refuse = "CREATE TRIGGER broken BEFORE INSERT ON local_row BEGIN SELECT RAISE(ABORT, 'geese'); END"
    relent = "DROP TRIGGER broken"
    if databases.SERVER:
        refuse = "ALTER TABLE local_row ADD CONSTRAINT broken CHECK (false) NOT VALID"
        relent = "ALTER TABLE local_row DROP CONSTRAINT broken"
    site.query(refuse)
    body = {"messages": [{"role": "user", "content": "Afraid of geese"}], "user_id": "dmitri", "infer": False}
    failed = agent.post("/v1/memories/?who=dmitri", json=body)
    site.query(relent)
    assert failed.status_code == 500
    assert agent.get("/dmitri/").status_code == 404
    assert agent.get("/healthz", headers={"Host": "dmitri.example.com"}).status_code == 400

    assert "IntegrityError" in server.log
    for secret in ("geese", "dmitri", "/v1/memories", agent.headers["Authorization"].split()[1], server.link):
        assert secret not in server.log


def test_the_worker_does_every_periodic_task(site, server):
    def done():
        stored = {name for name, task in periodic_tasks.PERIODIC_TASKS.items() if task.has_stored_schedule}
        return {name for [name] in site.query("SELECT name FROM site_taskschedule")} >= stored

    wait_for(done, "the periodic tasks")
    assert "The periodic task" not in server.log


def test_children_that_die_are_started_again(server):
    before, family = children(server.process.pid), descendants(server.process.pid)
    for pid in before:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not family & set(processes()), "what they had started to go")
    wait_for(lambda: healthy(server) and len(children(server.process.pid)) == 2, "new children")
    assert sorted(children(server.process.pid).values()) == sorted(before.values())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_no_process_outlives_serve(tmp_path, number, status):
    site = Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")
    # A shell starts a background command with SIGINT ignored, and `serve` would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with site.serve() as server:
            family = descendants(server.process.pid)
            assert len(family) >= 2
            server.process.send_signal(number)
            assert server.process.wait(60) == status
            wait_for(lambda: not family & set(processes()), "the children to go")
            assert "Traceback" not in server.log
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.sqlite
def test_once_it_has_stopped_the_database_file_holds_every_write(tmp_path):
    site = Installation(tmp_path / "data", MEMADMIN_EMBEDDING_MODEL="")
    with site.serve("--only", "web"):
        site.run("tenant", "add", "acme")
    shutil.copy(site.data_dir / databases.FILE, copy := tmp_path / "copy")
    assert databases.query(copy, "SELECT path FROM tenants_tenant") == [("acme",)]


CUT_SHORT = """
from django.utils import timezone
from memadmin.core.access import COMMAND
from memadmin.memories.write import bulk, edits
from memadmin.memories.models import Batch
from memadmin.tenants import tree
from memadmin.tenants.team import members
from memadmin.tenants.roles import Role

project = tree.add_tenant(COMMAND, "acme/bot")
member = members.grant_role(COMMAND, "sam@example.com", role=Role.SUPPORT, tenant=project)
added = edits.add_memories(COMMAND, project, [{"memory": f"Fact {n}", "user_id": "alice"} for n in range(201)])
bulk.start_batch(COMMAND, bulk.create_draft(COMMAND, member, "delete", [outcome.memory.handle for outcome in added]))
Batch.objects.update(position=next(Batch.objects.get().steps()), attempts=1, leased_until=timezone.now())
"""


def test_a_job_that_was_cut_short_finishes_after_a_restart(tmp_path):
    site = Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")
    site.run("shell", "--no-imports", "-c", CUT_SHORT)
    assert site.query("SELECT state, changed FROM memories_batch") == [("running", 200)]
    with site.serve() as server:
        wait_for(lambda: site.query("SELECT state FROM memories_batch") == [("done",)], "the job")
        assert site.query("SELECT changed FROM memories_batch") == [(201,)]
        assert server.link == ""  # There are staff now.


def test_it_starts_while_the_model_hub_hangs_and_answers_to_the_host_that_it_was_given(tmp_path):
    try:
        socket.create_server(("127.0.0.2", 0)).close()
        host = "127.0.0.2"
    except OSError:  # macOS has only one loopback address.
        host = "localhost"
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        site = Installation(
            tmp_path / "data",
            HF_ENDPOINT=f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            HF_HUB_CACHE=tmp_path / "models",
        )
        with site.serve("--host", host) as server:
            assert f"Downloading the model {catalogue.MULTILINGUAL}" in server.log
            assert server.link.startswith(f"http://{host}:")
            assert healthy(server)
        assert server.process.returncode == 0


def test_a_failed_download_of_the_model_is_tried_again(db, settings, monkeypatch):
    settings.EMBEDDING_MODEL = "example/model"
    results, said = [False, False, True], []
    monkeypatch.setattr(model_downloads, "download_model", lambda *_: results.pop(0))
    downloader = model_downloads.ModelDownloader(said.append)
    downloader.download_missing()
    downloader.download_missing()
    assert results == [False, True]
    monkeypatch.setattr(model_downloads, "RETRY_SECONDS", 0)
    downloader.download_missing()
    downloader.download_missing()
    assert (results, said[-1], len(said)) == ([], "The model example/model is ready.", 3)


def test_a_host_that_is_no_address_is_refused():
    with pytest.raises(Invalid, match="--host"):
        bind_address.reserve_port("not..a..host", 0)


def test_a_server_that_answers_with_an_error_is_not_healthy():
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as broken:
        threading.Thread(target=broken.handle_request).start()
        assert not bind_address.is_healthy(bind_address.BindAddress("127.0.0.1", broken.server_port, "127.0.0.1"))


def test_healthz_says_when_the_database_does_not_answer(client, db, monkeypatch):
    def fail():
        raise OperationalError

    assert client.get("/healthz", timeout=60).status_code == 200
    monkeypatch.setattr(Tenant.objects, "exists", fail)
    assert client.get("/healthz", timeout=60).status_code == 503
