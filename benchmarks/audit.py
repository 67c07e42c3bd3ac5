"""Times the audit log's pages on SQLite, with a long log. Its events are made up, and their hashes do not hold."""

import argparse
import os
import statistics
import tempfile
import time

import django

APPS = 10
# Nine events in ten are the first app's, and each names one of 5,000 people.
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO trail_event (version, chain_id, seq, at, actor, action, outcome, people, memories, details, prev, hash)
SELECT 1, 'app:' || (3 + IIF(i % 10, 0, i / 10 % {apps})), i + 100, datetime('2025-01-01', (i * 30) || ' seconds'),
    'staff:' || (1 + i % 3), IIF(i % 3, 'memory.added', 'memory.viewed'), 'done',
    json_array(printf('%032x', i % 5000)), '[]', '{{}}', printf('%064x', i), printf('%064x', i) FROM n
"""
MENTION = (
    "INSERT INTO trail_mention (event_id, ref) SELECT id, json_extract(people, '$[0]') FROM trail_event WHERE seq > 100"
)
PAGES = [
    *("/audit/", "/audit/?kind=reads", "/audit/?actor=staff:2", "/audit/?action=memory.purged"),
    *("/audit/?until=2025-01-03", f"/audit/?person={7:032x}", f"/audit/readers/?person={7:032x}", "/audit/chains/"),
]


def measure(count: int) -> None:
    from django.db import connection
    from django.test import Client

    from memadmin.core.access import COMMAND
    from memadmin.core.commands import migrate
    from memadmin.tenants import staff, tree
    from memadmin.tenants.roles import Role

    migrate()
    apps = [tree.add_tenant(COMMAND, f"benchmark/audit/app{number}") for number in range(APPS)]
    readers = {"operator": None, "org": apps[0].org, "busy app": apps[0]}
    clients = {name: Client(headers={"Host": "localhost"}) for name in readers}
    for number, (name, tenant) in enumerate(readers.items()):
        role = Role.AUDITOR if tenant else Role.OPERATOR
        clients[name].force_login(staff.grant_role(COMMAND, f"{number}@example.com", role=role, tenant=tenant))
    with connection.cursor() as cursor:
        cursor.execute(FILL.format(count=count, apps=APPS))
        cursor.execute(MENTION)
    print(f"Median milliseconds, with {count:,} events, for: {', '.join(readers)}")
    for page in PAGES:
        print(
            *(f"{statistics.median(timed(client, page) for _ in range(3)):6.0f}" for client in clients.values()), page
        )


def timed(client: "django.test.Client", page: str) -> float:
    start = time.perf_counter()
    assert client.get(page).status_code == 200
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(MEMADMIN_DATA_DIR=name, MEMADMIN_ENV_FILE="", DATABASE_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "memadmin.settings"
        django.setup()
        measure(parser.parse_args().events)


if __name__ == "__main__":
    main()
