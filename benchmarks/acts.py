"""What `fairness` does through the services. It runs in a process of its own, in the installation's environment.

An act that takes `seconds` waits for a line of input, and then has the server's worker repeat it for that long.
"""

import json
import sys
import time
from itertools import count
from pathlib import Path

import django

django.setup()

from django.core.files.base import ContentFile  # noqa: E402
from django.db import connection  # noqa: E402

from benchmarks import corpus  # noqa: E402
from benchmarks.bench import TENANT  # noqa: E402
from memadmin.agents.extraction.configuration import ExtractorSettings, save_extractor  # noqa: E402
from memadmin.agents.keys.api_keys import issue_key  # noqa: E402
from memadmin.backends.local.models import StoredMemory  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.core.jobs import Job  # noqa: E402
from memadmin.memories.transfer import uploads  # noqa: E402
from memadmin.memories.transfer.models import Upload  # noqa: E402
from memadmin.memories.write import bulk, edits  # noqa: E402
from memadmin.people.models import Person  # noqa: E402
from memadmin.privacy.erasure import jobs  # noqa: E402
from memadmin.privacy.erasure.models import Erasure  # noqa: E402
from memadmin.tenants import tree  # noqa: E402
from memadmin.tenants.models import Staff, Tenant  # noqa: E402
from memadmin.tenants.permissions import get_access  # noqa: E402

BYSTANDERS = [f"partner-{number}/bots/web" for number in range(29)]
ROWS_AT_ONCE = 2000


def add_bystanders(data: str) -> list[str]:
    """Give each a person with 250 memories, and return their keys."""
    rows = [{"memory": text, "user_id": "user-0"} for text in corpus.texts(Path(data), corpus.A_PERSON)]
    tenants = [tree.add_tenant(COMMAND, path) for path in BYSTANDERS]
    for tenant in tenants:
        edits.add_memories(COMMAND, tenant, rows)
    return [issue_key(COMMAND, tenant, agent="bench") for tenant in tenants]


def add_apps(how_many: str) -> list[str]:
    apps = (tree.add_tenant(COMMAND, f"{TENANT}-{number}") for number in range(int(how_many)))
    return [issue_key(COMMAND, app, agent="bench") for app in apps]


def set_extractors(busy_url: str, other_url: str) -> None:
    for path, url in ((TENANT, busy_url), (BYSTANDERS[0], other_url)):
        save_extractor(COMMAND, Tenant.objects.get(path=path).project, ExtractorSettings(url, "bench"))


def measure_audit_log() -> int:
    """Return the bytes that the audit log's tables and indexes take."""
    sql = {
        "sqlite": """SELECT sum(pgsize) FROM dbstat
            WHERE name IN (SELECT name FROM sqlite_schema WHERE tbl_name GLOB 'trail_*')""",
        "postgresql": """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relname ~ '^trail_' AND relkind = 'r' """,
    }
    with connection.cursor() as cursor:
        return int(cursor.execute(sql[connection.vendor]).fetchone()[0])


def time_erasures(turn: str) -> list[float]:
    """Return the milliseconds that each of three erasures takes, after one that warms up."""
    times = []
    for number in range(4 * int(turn), 4 * int(turn) + 4):
        started = time.perf_counter()
        receipt = jobs.run_to_receipt(_order_erasure(number))
        times.append(1000 * (time.perf_counter() - started))
        assert abs(receipt.document["stores"][0]["removed"] - corpus.A_PERSON) <= 2  # They are not shared out evenly.
    return times[1:]


def erase(data: str, seconds: str) -> str:
    deadline = _await_start(seconds)
    numbers = count()
    while time.monotonic() < deadline:
        erasure = _order_erasure(next(numbers))
        while erasure.refresh_from_db() or not erasure.receipt:
            time.sleep(0.2)
    return f"Erased {next(numbers)} people."


def import_file(data: str, seconds: str) -> str:
    staff = Staff.objects.get()
    texts = corpus.texts(Path(data), ROWS_AT_ONCE, seed=2)
    deadline = _await_start(seconds)
    numbers = count()
    while time.monotonic() < deadline:
        number = next(numbers)
        rows = ({"memory": text, "user_id": f"new-{number}-{place % 8}"} for place, text in enumerate(texts))
        file = ContentFile("\n".join(map(json.dumps, rows)).encode(), "memories.jsonl")
        upload = uploads.receive_file(get_access(staff), staff, Tenant.objects.get(path=TENANT), file)
        _await_job(upload)
        uploads.confirm(get_access(staff), Upload.objects.get(pk=upload.pk), skip_bad=False)
        _await_job(upload)
    return f"Imported {next(numbers) * ROWS_AT_ONCE:,} memories."


def bulk_delete(data: str, seconds: str) -> str:
    staff = Staff.objects.get()
    project_id = Tenant.objects.get(path=TENANT).project.pk
    keys = StoredMemory.objects.filter(project_id=project_id).order_by("created_at").values_list("key", flat=True)
    deadline = _await_start(seconds)
    deleted = 0
    while time.monotonic() < deadline:
        batch = bulk.create_draft(
            get_access(staff), staff, "delete", [f"{project_id}.{key}" for key in keys[:ROWS_AT_ONCE]]
        )
        bulk.start_batch(get_access(staff), batch)
        _await_job(batch)
        deleted += batch.changed
    return f"Deleted {deleted:,} memories."


def _order_erasure(number: int) -> Erasure:
    app = Tenant.objects.get(path=TENANT)
    person = Person.objects.get(project=app.project, user_id=f"user-{number}")
    return jobs.erase_people(COMMAND, app, [person])


def _await_start(seconds: str) -> float:
    input("Ready.\n")
    return time.monotonic() + float(seconds)


def _await_job(job: Job) -> None:
    while job.refresh_from_db() or job.state != Job.State.DONE:
        assert job.state != Job.State.FAILED, job.error
        time.sleep(0.2)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
