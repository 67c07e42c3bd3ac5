"""Made the files in `v1/spellings/`, where ids are stored decomposed. Run it as `story_v1.py` is run."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from unicodedata import normalize

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402
from django.utils import timezone  # noqa: E402
from memadmin.core.commands import migrate  # noqa: E402

from memadmin.agents import activity  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.memories import trash  # noqa: E402
from memadmin.memories.traces import storing  # noqa: E402
from memadmin.privacy.erasure import finding, starting  # noqa: E402
from tests.agents.calling import Caller  # noqa: E402
from tests.factories import TenantFactory  # noqa: E402
from tests.insights.review.steps import memory, say  # noqa: E402
from tests.memories.helpers import correct  # noqa: E402
from tests.privacy.desk import steps as desk  # noqa: E402

folder, apart = Path(sys.argv[1]), partial(normalize, "NFD")

setup_test_environment()
migrate()
web = TenantFactory(path="acme/bot/web", trace_days=30)
api = Caller(web, agent="desk")

for user_id, text in [
    ("José", "Plays chess"),
    (apart("José"), "Lives in Austin"),
    (apart("José"), "Had a wombat"),
    (apart("José"), apart("Runs a café")),
    ("tg:1", "Rides a bicycle"),
    ("dc:2", "Grows roses"),
    (apart("Zoë"), "Keeps a zyxquokka"),
    (apart("Noël"), "Keeps a zyxferret"),
    ("Noël", "Sings bass"),
    (apart("René"), "Likes green tea"),
    (apart("Inés"), "Keeps bees"),
    (apart("Anaïs"), "Speaks Basque"),
]:
    say(api, text, user_id=user_id)
api.put("/agent/v1/people/José", {"email": "pepe@example.com", "aliases": ["dc:2"]})
api.put(f"/agent/v1/people/{apart('José')}", {"name": "José Example", "aliases": ["tg:1"]})
api.add("Opens at nine", agent_id=apart("Hélène"), infer=False)
correct(memory("Opens at nine"), memory="Opens at ten")
correct(memory("Lives in Austin"), memory="Lives in Denver")
trash.delete(COMMAND, memory("Had a wombat").handle)
for user_id in ("José", "Zoë", "Óscar"):
    api.found("Any pets?", {"user_id": apart(user_id)})
storing.flush()
activity.flush()
call_command("hold", "add", web.path, "--user", apart("René"), "--reference", "CASE-1")
call_command("hold", "add", web.path, "--user", apart("Chloé"), "--reference", "CASE-2")
desk.planned(web, "access", apart("Anaïs"))
call_command("backup", str(folder / "backup.zip"))

call_command("erase", web.path, "--user", apart("Zoë"), "--stop-remembering", "--yes")
call_command("erase", web.path, "--user", apart("Noël"), "--yes")
with (folder / "ledger.json").open("w") as file:
    call_command("ledger", stdout=file)

erasure = starting.erase(COMMAND, web, finding.people_with(COMMAND, web, apart("Inés")))
call_command("hold", "add", web.path, "--user", apart("Inés"), "--reference", "CASE-3")
erasure.run()  # It waits for the hold.

(folder / "facts.json").write_text(json.dumps({"made_at": timezone.now().isoformat(), "key": api.key}, indent=2))
connection.close()
shutil.make_archive(str(folder / "data"), "zip", settings.DATA_DIR)
