import json
import re
import sys
from datetime import timedelta

import httpx
import pytest
from django.core.management import CommandError
from django.utils import timezone

from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import StoredMemory
from memadmin.core.errors import Conflict
from memadmin.core.web.links import remember_address
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Feedback, Lock, Revision, Trashed
from memadmin.people.models import Person
from memadmin.site.demo import content, incidents, seed
from memadmin.tenants.models import Membership, Tenant
from memadmin.tenants.roles import Role
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Chain, Event
from tests.live import Installation

KILLED_WHILE_SEEDING = """
import os, signal, django
os.environ |= {"DJANGO_SETTINGS_MODULE": "memadmin.settings", "MEMADMIN_DEMO": "true"}
django.setup()
from memadmin.__main__ import main
from memadmin.memories.write import trash
trash.delete_memory = lambda *args, **kwargs: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.sweep
def test_the_demo_is_varied_and_was_written_through_the_services(db):
    seed.seed_demo()
    memories, now = [to_memory(row) for row in StoredMemory.objects.all()], timezone.now()
    written = [
        entry
        for app in content.load_file("installation")["apps"]
        for e in content.list_memories(app["file"])
        for entry in e
    ]
    played = [*incidents.NOORS_MEMORIES, *incidents.IVOS_MEMORIES, *incidents.GARBLED, incidents.INJECTION]

    assert len(memories) + Trashed.objects.count() == len(written) + len(played) > 250
    assert min(memory.created_at for memory in memories) < now - timedelta(days=180)
    assert now - timedelta(days=2) < max(memory.created_at for memory in memories) < now
    assert any(memory.expired for memory in memories)
    assert any(memory.expiration_date and not memory.expired for memory in memories)
    assert any(memory.namespace and memory.content for memory in memories)
    assert Trashed.objects.exists()
    assert Feedback.objects.exists()
    assert set(ReviewItem.objects.values_list("kind", flat=True)) == set(ReviewItem.Kind)
    assert Lock.objects.exists()

    assert Tenant.objects.filter(parent=None).count() == 2
    assert len({app.brand["accent"] for app in Tenant.objects.all() if app.level == "app"}) == 4
    assert set(Membership.objects.values_list("role", flat=True)) == set(Role.values)
    assert all(person.found_name and person.found_email.endswith("@example.com") for person in Person.objects.all())
    assert {person.found_name for person in Person.objects.filter(user_id="alex")} == {
        "Alex Whitfield",
        "Alexandra Meier",
    }
    mayas = [memory.text for memory in sorted(memories, key=lambda m: m.created_at) if memory.user_id == "cus_1042"]
    assert re.search("Lives in Austin.*Moved to Denver", " ".join(mayas))

    spoiled = Person.objects.get(user_id=incidents.IVO["user_id"])  # There, staff add and a key deletes.

    def actors(action):
        events = Event.objects.filter(action=action).exclude(match_mentions([spoiled.digest]))
        return {actor.partition(":")[0] for actor in events.values_list("actor", flat=True)}

    assert actors(Action.MEMORY_ADDED) == {"key"}
    assert actors(Action.MEMORY_CORRECTED) == actors(Action.MEMORY_DELETED) == {"staff"}
    assert not Revision.objects.filter(action=Action.MEMORY_CORRECTED, reason="").exists()
    assert not any(chains.verify_chain(chain.name).fault for chain in Chain.objects.all())

    events = Event.objects.count()
    seed.seed_demo()
    assert Event.objects.count() == events


@pytest.mark.slow
@pytest.mark.sqlite
def test_the_demo_starts_in_a_folder_of_its_own_even_after_a_start_that_was_killed(tmp_path):
    env = {
        "HOME": tmp_path,
        "XDG_DATA_HOME": tmp_path,
        "MEMADMIN_DATA_DIR": None,
        "MEMADMIN_EMBEDDING_MODEL": "",
        "DATABASE_URL": f"sqlite:///{tmp_path}/real.sqlite3",
    }
    killed = Installation(tmp_path, command=[sys.executable, "-c", KILLED_WHILE_SEEDING], **env)
    assert killed.attempt("serve", "--demo", "--port", 0).returncode == -9

    browser = httpx.Client(follow_redirects=True, timeout=60)
    with Installation(tmp_path, **env).serve("--demo") as server, browser:
        browser.get(server.link)
        page = browser.post(server.link, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        assert page.status_code == 200
        assert "Larkspur" in page.text
        assert re.search("made.up", page.text, re.IGNORECASE)

    [database] = tmp_path.rglob("*.sqlite3")
    assert database.parent.name == "memadmin-demo"
    named = Installation(database.parent, DATABASE_URL=env["DATABASE_URL"])
    rows = named.run("export", "tinderbox/companions/magpie", "--user", "learner-3101").splitlines()
    assert [json.loads(row)["metadata"]["name"] for row in rows] == ["Ben Adler"] * 10

    refused = named.attempt("serve", "--port", 0)
    assert refused.returncode == 1
    assert "is the demo's folder" in refused.stderr


@pytest.fixture
def data_dir(db, settings, tmp_path):
    settings.DATA_DIR, settings.DEMO_FLAG_FILE = tmp_path, tmp_path / "demo"
    return tmp_path


def test_the_demo_refuses_a_folder_with_real_data_and_leaves_it_unmarked(data_dir, app, run):
    with pytest.raises(CommandError, match="holds a real installation's data"):
        run("serve", "--demo", "--port", 0)
    assert list(data_dir.iterdir()) == []


def test_the_demo_refuses_a_folder_that_a_real_server_has_used(data_dir):
    remember_address("http://127.0.0.1:8000")
    with pytest.raises(Conflict):
        seed.claim_for_demo()
