import re
from pathlib import Path

from memadmin.site.server.gateway import PROBE_THREADS
from memadmin.site.server.web import THREADS

ROOT = Path(__file__).parent.parent
OF_A_WEB_PROCESS = THREADS + PROBE_THREADS + 3  # One thread refuses, and two work in the background.


def test_the_compose_files_database_takes_every_connection_of_its_web_processes():
    compose = (ROOT / "compose.yaml").read_text()
    workers, allowed = (
        int(re.search(pattern, compose)[1]) for pattern in (r'--workers, "(\d+)"', r"max_connections=(\d+)")
    )
    assert workers * OF_A_WEB_PROCESS + 10 < allowed


def test_the_manual_gives_the_connections_of_a_web_process():
    assert f"up to {OF_A_WEB_PROCESS} connections" in (ROOT / "docs/deployment.md").read_text()
