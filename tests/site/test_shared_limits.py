from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.live import PATIENCE_SECONDS, Installation

pytestmark = pytest.mark.slow


def test_a_quota_holds_under_parallel_calls_and_usage_is_stored_when_the_server_stops(tmp_path):
    installation = Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")
    installation.run("tenant", "add", "acme/bot", "--set", "call_quota=25")
    key = installation.run("key", "add", "acme/bot", "--agent", "helper").strip()
    headers = {"Authorization": f"Token {key}"}
    with installation.serve() as server, httpx.Client(headers=headers, timeout=PATIENCE_SECONDS) as client:
        with ThreadPoolExecutor(8) as pool:
            statuses = list(pool.map(lambda _: client.get(f"{server.url}/v1/ping/").status_code, range(40)))
        assert sorted(statuses) == [200] * 25 + [403] * 15

        installation.run("key", "revoke", key)
        assert client.get(f"{server.url}/v1/ping/").status_code == 401
        server.process.terminate()
        server.process.wait(PATIENCE_SECONDS)
    assert installation.query("SELECT calls, errors FROM agents_usage") == [(25, 16)]
