import json
import random
import threading

import httpx
import pytest

from tests import databases
from tests.live import Installation

pytestmark = pytest.mark.slow

WORD, USER = "zyxquokka", "user-7f3k9q"
# The database's own folder, which leaves out the write-ahead log, as the receipt says.
POSTGRESQLS_FILES = """SELECT pg_read_binary_file('base/' || oid || '/' || name, true)
    FROM pg_database, pg_ls_dir('base/' || oid) AS name WHERE datname = current_database()"""


def traces(installation):
    files = [path.read_bytes() for path in installation.data_dir.rglob("*") if path.is_file()]
    if databases.SERVER:
        installation.query("CHECKPOINT")
        files += [file for (file,) in installation.query(POSTGRESQLS_FILES) if file]
    return sorted({word for word in (WORD, USER) for file in files if word.encode() in file.lower()})


def test_no_byte_is_left_with_the_server_running_after_churn_and_no_write_is_lost(tmp_path):
    installation, chance = Installation(tmp_path / "data", MEMADMIN_EMBEDDING_MODEL=""), random.Random(5)
    rows = [
        {"id": f"m{n}", "user_id": USER, "memory": f"{WORD} {n} " * chance.randint(1, 60)}
        if n % 3 == 0
        else {"id": f"m{n}", "user_id": f"other{n % 7}", "memory": f"Fact {n} " * chance.randint(1, 60)}
        for n in range(1500)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    installation.run("tenant", "add", "acme/bot")
    installation.run("import", "acme/bot", tmp_path / "rows.jsonl")
    key = installation.run("key", "add", "acme/bot", "--agent", "bot").strip()
    answers, erased = [], threading.Event()
    with (
        installation.serve() as server,
        httpx.Client(base_url=server.url, headers={"Authorization": f"Token {key}"}, timeout=60) as bot,
    ):

        def keep_writing():
            while not erased.wait(0.02):
                body = {"messages": f"Meanwhile {len(answers)}", "user_id": "bob"}
                answers.append(bot.post("/v3/memories/add/", json=body).status_code)

        for _ in range(2):
            edits = [
                {"memory_id": r["id"], "text": r["memory"] * chance.randint(2, 5)} for r in chance.sample(rows, 400)
            ]
            bot.put("/v1/batch/", json={"memories": edits}).raise_for_status()
        bot.request("DELETE", "/v1/batch/", json={"memories": [{"memory_id": r["id"]} for r in rows[::4]]})
        assert traces(installation) == sorted([WORD, USER])
        (writer := threading.Thread(target=keep_writing)).start()
        try:
            receipt = json.loads(installation.run("erase", "acme", "--user", USER, "--yes"))
        finally:
            erased.set()
            writer.join()

        assert (receipt["verified"], traces(installation)) == (True, [])
        assert set(answers) <= {200, 503}
        assert installation.run("export", "acme", "--user", "bob").count("\n") == answers.count(200) > 0
        assert WORD not in server.log
