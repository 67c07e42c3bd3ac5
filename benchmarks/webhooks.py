"""What ten webhooks cost an add."""

import multiprocessing
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import httpx

from benchmarks import corpus
from benchmarks.bench import Bench, Site, settle
from benchmarks.results import Row

ENDPOINTS = 10
ROUNDS = 6
ADDS = 40  # In each round.
PAUSE_SECONDS = 0.1  # Between adds, where they come at an agent's pace and not as fast as they can.


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


def webhooks(bench: Bench) -> Iterator[Row]:
    """Two projects of one server take turns, and only one has endpoints. Their receiver answers at once."""
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    process = multiprocessing.get_context("fork").Process(target=receiver.serve_forever, daemon=True)
    process.start()
    installation = bench.store("SQLite", 0)
    installation.env["MEMADMIN_PRIVATE_HOSTS"] = "127.0.0.1"
    texts = iter(corpus.texts(bench.data, 4 * ROUNDS * ADDS))
    with installation.serve() as server:
        sites = []
        for project in ("hooked/bot", "plain/bot"):
            installation.run("tenant", "add", project)
            sites.append(
                Site(installation, server, installation.run("key", "add", project, "--agent", "bench").strip(), 0)
            )
        token = installation.run("token", "add", "bench", "--role", "admin", "--at", "hooked/bot").strip()
        for number in range(ENDPOINTS):
            body = {"url": f"http://127.0.0.1:{receiver.server_port}/{number}", "event_types": ["memory_add"]}
            headers = {"Authorization": f"Bearer {token}"}
            httpx.post(
                f"{server.url}/manage/v1/webhooks", json=body, headers=headers, trust_env=False
            ).raise_for_status()
        settle(server)
        for pace, pause in (("ten a second", PAUSE_SECONDS), ("back to back", 0)):
            times: list[list[float]] = [[], []]
            for number in range(ROUNDS):
                for site, own in zip(sites, times, strict=True):
                    own += _time_adds(site, texts, f"user-{pause}-{number}", pause)
                    while installation.query(_BACKLOG_SQL)[0][0]:
                        time.sleep(0.2)
            yield Row(
                f"An add with ten webhooks, {pace}", median(times[0]), "none", median(times[1]), "ms", at_most=1.1
            )
    [(delivered,)] = installation.query("SELECT count(*) FROM notifications_delivery WHERE state = 'delivered'")
    assert delivered == 2 * ROUNDS * ADDS * ENDPOINTS, "Not every delivery arrived."
    process.terminate()


_BACKLOG_SQL = """SELECT (SELECT count(*) FROM notifications_delivery WHERE due_at IS NOT NULL)
    + (SELECT count(*) FROM core_outboxmessage WHERE consumer = 'webhooks')"""


def _time_adds(site: Site, texts: Iterator[str], user_id: str, pause: float) -> Iterator[float]:
    for _ in range(ADDS):
        started = time.perf_counter()
        site.post("/v3/memories/add/", {"messages": next(texts), "user_id": user_id, "infer": False})
        yield 1000 * (time.perf_counter() - started)
        time.sleep(pause)
