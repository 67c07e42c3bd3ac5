"""Uses the data folder in `v1/spellings/` with composed ids, and prints what happens."""

import io
import json
from datetime import datetime, timedelta
from pathlib import Path

import django
import time_machine

django.setup()

from django.core.management import call_command  # noqa: E402
from django.test import Client  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402

from memadmin.audit import readers  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.memories.models import Trashed  # noqa: E402
from memadmin.memories.traces.models import Trace  # noqa: E402
from memadmin.memories.write import trash  # noqa: E402
from memadmin.people import legal_holds  # noqa: E402
from memadmin.people.models import Person  # noqa: E402
from memadmin.privacy.erasure import jobs  # noqa: E402
from memadmin.privacy.erasure.models import Erasure  # noqa: E402
from memadmin.privacy.requests import opt_outs, plans  # noqa: E402
from memadmin.privacy.requests.models import PrivacyRequest  # noqa: E402
from memadmin.tenants.models import Tenant  # noqa: E402
from tests.memories.helpers import stored, texts  # noqa: E402

FACTS = json.loads((Path(__file__).parent / "v1/spellings/facts.json").read_text())


def call(path, **body):
    agent = Client(headers={"Authorization": f"Token {FACTS['key']}"})
    return agent.post(path, body, content_type="application/json").json()


def add(text, **owner):
    answer = call("/v3/memories/add/", messages=text, infer=False, **owner)
    return answer.get("code") or answer["results"][0]["event"]


def run(*command):
    call_command(*command, stdout=io.StringIO())


def visit():
    setup_test_environment()
    web, seen = Tenant.objects.get(path="acme/bot/web"), {}
    jose = Person.objects.get(user_id="José").main
    seen["person"] = [jose.name, *(alias.user_id for alias in jose.shown_aliases)]
    trash.restore_memory(COMMAND, Trashed.objects.get().handle)
    seen["listed"] = sorted(memory["memory"] for memory in call("/v2/memories/", user_id="José"))
    seen["repeated"] = [add("Runs a café", user_id="José"), add("Opens at ten", agent_id="Hélène")]
    seen["retracted"] = add("Lives in Austin", user_id="José")
    seen["planned"] = len(plans.get_planned_people(COMMAND, PrivacyRequest.objects.get()))

    matches, reads = readers.look_up_readers(COMMAND, "Zoë", limit=10)
    seen["who_saw"] = [[match.erased for match in matches], any(read.actor.startswith("key:") for read in reads)]
    seen["stopped"] = add("Has a cat", user_id="Zoë")
    opt_outs.lift_by_id(COMMAND, web, "Zoë")
    seen["lifted"] = add("Has a cat", user_id="Zoë")

    add("Rows a boat", user_id="Chloé")
    seen["held"] = sorted(set(texts()) - {memory.text for memory in legal_holds.exclude_held(stored())})
    for user_id, reference in (("Chloé", "CASE-2"), ("Inés", "CASE-3")):
        run("hold", "release", web.path, "--user", user_id, "--reference", reference)
    jobs.start_due_rounds()
    seen["verified"] = jobs.run_to_receipt(Erasure.objects.get(rounds=0)).verified

    for user_id in ("José", "Óscar"):
        run("erase", web.path, "--user", user_id, "--yes")
    seen["left"] = sorted(texts())
    seen["traces"] = Trace.objects.count()
    seen["ids"] = sorted(set(Person.objects.values_list("folded_id", flat=True)))
    return seen


with time_machine.travel(datetime.fromisoformat(FACTS["made_at"]) + timedelta(minutes=1)):
    print(json.dumps(visit()))
