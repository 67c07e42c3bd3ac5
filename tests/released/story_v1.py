"""Made the files in `v1/`. It runs only in a checkout of 9724f1a, on an empty data folder. Its people are made up.

    MEMADMIN_DATA_DIR=$(mktemp -d) MEMADMIN_EMBEDDING_MODEL= DJANGO_SETTINGS_MODULE=memadmin.settings \\
        PYTHONPATH=. python story_v1.py FOLDER
"""

import json
import shutil
import sys
from datetime import timedelta
from pathlib import Path

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402
from django.utils import timezone  # noqa: E402
from memadmin.core.commands import migrate  # noqa: E402
from memadmin.privacy.desk import intake, planning  # noqa: E402

from memadmin.agents import activity  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.memories import trash  # noqa: E402
from memadmin.people.directory import digest_of  # noqa: E402
from memadmin.privacy.access import exports  # noqa: E402
from memadmin.privacy.erasure import starting  # noqa: E402
from memadmin.privacy.evidence import packing  # noqa: E402
from memadmin.tenants import tree  # noqa: E402
from tests.agents.calling import Caller  # noqa: E402
from tests.factories import StaffFactory, TenantFactory  # noqa: E402
from tests.insights.review.steps import memory, say, waiting  # noqa: E402
from tests.memories.helpers import correct  # noqa: E402
from tests.privacy.desk import steps as desk  # noqa: E402
from tests.site.partners.steps import delete  # noqa: E402

folder = Path(sys.argv[1])


def save(name, *command):
    with (folder / name).open("w", newline="") as file:
        call_command(*command, stdout=file)


setup_test_environment()
migrate()
org, project = TenantFactory(path="acme", trace_days=7), TenantFactory(path="acme/bot")
web = TenantFactory(path="acme/bot/web", product_name="Acme Assist", accent="#0f766e", trace_days=30)
kiosk, paused, gone = (TenantFactory(path=f"acme/bot/{slug}") for slug in ("kiosk", "paused", "gone"))
operator = StaffFactory(email="operator@example.com")
operator.set_password("a made-up password")
operator.save()
StaffFactory(email="support@example.com", role="support", tenant=web)
api = Caller(project, agent="desk")

for app_id, user_id, text, more in [
    ("web", "alice", "Lives in Austin", {"metadata": {"topic": "home", "floor": 3}}),
    ("web", "alice", "Takes her insulin at 8 am", {}),
    ("web", "alice", "Is allergic to peanuts", {"categories": ["health"]}),
    ("web", "alice", "Had a wombat", {}),
    ("web", "tg:42", "Живёт рядом с парком", {"agent_id": "desk", "run_id": "r1"}),
    ("web", "lena", "Likes green tea", {}),
    ("web", "lena", "Likes green tea", {"run_id": "r2"}),
    ("web", "zoe", "Keeps a zyxquokka", {}),
    ("kiosk", "zoe", "Keeps a parrot", {}),
    ("paused", "pat", "Rides a bicycle", {}),
    ("gone", "omar", "Keeps a zyxferret", {}),
]:
    say(api, text, app_id=app_id, user_id=user_id, **more)
in_web = {"app_id": "web"}
api.put(
    "/agent/v1/people/alice", {"name": "Alice Example", "email": "alice@example.com", "aliases": ["tg:42"]} | in_web
)
api.post("/agent/v1/remember", {"id": "seat", "text": "Takes the aisle seat", "user_id": "alice"} | in_web)
api.post("/v1/feedback/", {"memory_id": memory("Lives in Austin").id, "feedback": "NEGATIVE", "feedback_reason": "Old"})
api.found("Where does she live?", {"user_id": "alice"} | in_web)
api.found("Who likes tea?", {"user_id": "*"} | in_web)
correct(memory("Lives in Austin"), memory="Lives in Denver")
correct(memory("Takes her insulin at 8 am"), memory="Takes her insulin at 8 pm")
trash.delete(COMMAND, memory("Had a wombat").handle)
call_command("retention", "add", "acme/bot", "--category", "health", "--yes")
call_command("retention", "run")
say(api, "Is allergic to peanuts", **in_web)  # Held, because the retention rule retracted it.
say(api, "Lives in Austin", **in_web)  # Held, because staff corrected it.
call_command("hold", "add", "acme/bot/web", "--user", "lena", "--reference", "CASE-1")
waiting()
activity.flush()
access_request = desk.exported(web)
desk.raised(kiosk, "access", "zoe", note="Asked by letter")
desk.planned(project, "erasure", "alice")
zoes_request = desk.raised(project, "access", "zoe")
intake.verify(COMMAND, zoes_request.pk)
planning.choose(COMMAND, zoes_request.pk, [digest_of(memory("Keeps a zyxquokka"))])
call_command("backup", str(folder / "backup.zip"))

say(api, "Stored since the backup", **in_web)
receipt = starting.finish(desk.started(web, "erasure", "zoe").erasure)
delete(gone)
tree.suspend(COMMAND, paused)

(folder / "receipt.json").write_text(json.dumps(receipt.document, indent=2))
(folder / "access-export.json").write_bytes(exports.open_file(COMMAND, access_request.pk, "json").read())
period = {"since": timezone.now() - timedelta(days=1), "until": timezone.now() + timedelta(days=1)}
(folder / "evidence.zip").write_bytes(b"".join(packing.pack(COMMAND, org, **period)))
save("export.jsonl", "export", "acme/bot")
save("export.csv", "export", "acme/bot", "--format", "csv")
save("checkpoint.json", "audit", "checkpoint")
save("log.jsonl", "audit", "export")
save("ledger.json", "ledger")
(folder / "facts.json").write_text(json.dumps({"made_at": timezone.now().isoformat(), "key": api.key}, indent=2))
connection.close()
shutil.make_archive(str(folder / "data"), "zip", settings.DATA_DIR)
