import json

import pytest
from django.core.management import CommandError

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import COMMAND
from memadmin.memories.models import Copy
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import exports
from memadmin.memories.write import edits, trash
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, TenantFactory
from tests.fakes import ALWAYS
from tests.memories.helpers import stored
from tests.pages import add_many, filled, url
from tests.remote import lose_answer

BACKENDS = [None, "platform", "mem0_server"]


@pytest.fixture
def target(project):
    return TenantFactory(path="acme/new")


@pytest.fixture
def put_on(request, connect):
    return lambda project, backend: backend and connect(project, request.getfixturevalue(backend))


def held(tenant):
    return sorted(exports.export_rows(COMMAND.within(tenant.parts)), key=lambda row: json.dumps(row["memory"]))


def copied(run, *args):
    lines = (line.rpartition(": ") for line in run("copy", *args).splitlines())
    return {label: int(count) for label, _, count in lines}


def fill(app):
    MemoryFactory(tenant=app, memory="Likes tea", metadata={"n": 1}, tags=["a"], created_at="2024-03-01T10:00:00Z")
    MemoryFactory(tenant=app.project, memory="Is formal", user_id=None, agent_id="bot", expiration_date="2020-01-01")
    MemoryFactory(tenant=app, memory=None, namespace="agent:bot", id="note-1", content={"k": [1]})


@pytest.mark.parametrize(("source_on", "target_on"), [(a, b) for a in BACKENDS for b in BACKENDS if a != b or not a])
def test_a_copy_keeps_every_field_and_a_second_adds_nothing(run, app, target, put_on, source_on, target_on):
    put_on(app.project, source_on)
    put_on(target, target_on)
    fill(app)
    report = copied(run, "acme/bot", "acme/new")
    assert (report["Copied"], report["The same on both sides"], report["In the target"]) == (3, 3, 3)
    remade = ("id", "updated_at", "created_at") if target_on else ()
    for ours, theirs in zip(held(app.project), held(target), strict=True):
        assert ours | dict.fromkeys(remade) == theirs | dict.fromkeys(remade)
        assert ours["created_at"][:19] == theirs["created_at"][:19]
    again = copied(run, "acme/bot", "acme/new")
    assert (again["Copied"], again["Already there"], len(held(target))) == (0, 3, 3)


def test_a_dry_run_counts_and_stores_nothing(run, app, target):
    fill(app)
    assert copied(run, "acme/bot", "acme/new", "--dry-run") == {"Would be copied": 3}
    assert held(target) == []


def test_a_copy_goes_on_after_a_failure(run, project, target, platform, connect):
    add_many(project, 5)
    connect(target, platform)
    lose_answer(platform, "POST", platform.ADDING, after=2)
    with pytest.raises(CommandError, match="Run the command again"):
        run("copy", "acme/bot", "acme/new")
    platform.mend()
    assert copied(run, "acme/bot", "acme/new")["The same on both sides"] == 5
    assert len(platform.texts()) == 5


def test_a_failure_in_the_source_never_passes_for_the_whole(run, project, target, platform, connect):
    connect(project, platform)
    platform.page_cap = 2
    for number in range(5):
        platform.seed(f"Fact {number}", user_id="alice")
    platform.fail(500, path=platform.LISTING, after=2, times=ALWAYS)
    with pytest.raises(CommandError, match="outage"):
        run("copy", "acme/bot", "acme/new")


def test_memories_with_no_app_are_assigned_one_and_the_others_keep_theirs(run, app, target):
    fill(app)
    run("copy", "acme/bot", "acme/new", "--assign-app", "kiosk")
    assert {row["memory"]: row["app_id"] for row in held(target)} == {
        "Likes tea": "web",
        "Is formal": "kiosk",
        None: "web",
    }


def test_an_app_never_takes_in_another_apps_people(run, app, other_app):
    fill(app)
    assert copied(run, "acme/bot", other_app.path)["Left behind, since they belong to another app"] == 2
    assert [row["memory"] for row in held(other_app)] == ["Is formal"]


def test_one_app_is_copied_into_another(run, app, other_app):
    fill(app)
    assert copied(run, app.path, other_app.path)["Copied"] == 2
    assert {row["app_id"] for row in held(other_app)} == {"kiosk"}


def test_what_was_corrected_or_deleted_in_the_target_stays_so(run, project, target):
    add_many(project, 2)
    run("copy", "acme/bot", "acme/new")
    first, second = Stores(COMMAND.within(target.parts)).backends[0].page(EVERYTHING, limit=2).memories
    edits.update_memories(COMMAND, [(first, {"memory": "Likes coffee"})])
    trash.delete_memory(COMMAND, second.handle)
    report = copied(run, "acme/bot", "acme/new")
    assert (report["Copied"], report["Different in memory"], report["In the target's trash"]) == (0, 1, 1)
    assert [row["memory"] for row in held(target)] == ["Likes coffee"]


def test_a_memory_that_mem0_renamed_is_not_copied_twice(run, project, target, mem0, connect):
    connect(project, mem0)
    memory = MemoryFactory(tenant=project)
    run("copy", "acme/bot", "acme/new")
    trash.delete_memory(COMMAND, memory.handle)
    trash.restore_memory(COMMAND, memory.handle)
    assert copied(run, "acme/bot", "acme/new")["Copied"] == 0


def test_a_refused_memory_is_reported_and_the_others_arrive(run, project, target, mem0_server, connect):
    MemoryFactory(tenant=project, user_id="has space")
    MemoryFactory(tenant=project, memory="Likes tea")
    connect(target, mem0_server)
    with pytest.raises(CommandError, match="Missing from acme/new: 1"):
        run("copy", "acme/bot", "acme/new")
    assert mem0_server.texts() == ["Likes tea"]


@pytest.mark.parametrize("tenants", [("acme/bot", "acme/bot"), ("acme/bot/web", "acme/bot"), ("acme", "acme/bot")])
def test_a_copy_that_makes_no_sense_is_refused(run, app, tenants):
    with pytest.raises(CommandError):
        run("copy", *tenants)


def test_the_page_leads_from_a_dry_run_to_an_audited_copy(sign_in, app, target):
    fill(app)
    admin = sign_in("admin", target.org)
    choice = {"source": "acme/bot", "target": "acme/new"}
    for data, expected in ((choice, "Copy 3 memories"), (choice | {"real": ""}, "The same on both sides")):
        address = admin.post(url("new_copy"), data).url
        Copy.objects.latest("pk").run()
        page = admin.get(address)
        assert expected in page.text
        assert "real" in data or filled(page, "source").items() >= choice.items()
    assert len(held(target)) == 3
    actions = Event.objects.filter(actor=admin.staff.actor.ref).values_list("action", flat=True)
    assert set(actions) == {"memory.exported", "memory.imported"}


def test_a_copy_stops_when_its_starter_loses_the_right(sign_in, app, target):
    fill(app)
    admin = sign_in("admin", target.org)
    admin.post(url("new_copy"), {"source": "acme/bot", "target": "acme/new", "real": ""})
    admin.staff.memberships.all().delete()
    Copy.objects.get().run()
    assert (Copy.objects.get().state, held(target)) == ("failed", [])


def test_another_orgs_tenant_cannot_be_chosen(sign_in, project, other_project):
    sign_in("admin", project).post(url("new_copy"), {"source": "rival/bot", "target": "acme/bot"})
    assert not Copy.objects.exists()


@pytest.mark.parametrize("memory_id", ["m-1", "7b0e3c1a-52c4-4f0e-9d55-0a3f5e1c2b77"])
@pytest.mark.parametrize("backends", [(a, b) for a in BACKENDS for b in BACKENDS if a != b], ids=str)
@pytest.mark.sweep
def test_delete_and_undo_makes_no_duplicate_in_either_direction(run, project, target, put_on, backends, memory_id):
    put_on(project, backends[0])
    put_on(target, backends[1])
    edits.add_memories(COMMAND, project, [{"id": memory_id, "memory": "Likes tea", "user_id": "alice"}])
    copied(run, project.path, target.path)
    for tenant in (project, target, project, target):
        [memory] = stored(COMMAND.within(tenant.parts))
        trash.delete_memory(COMMAND, memory.handle)
        trash.restore_memory(COMMAND, memory.handle)
    for ends in ((project.path, target.path), (target.path, project.path)):
        report = copied(run, *ends)
        assert (report["Copied"], report["The same on both sides"], report["In the target"]) == (0, 1, 1)


def test_a_failed_copy_says_what_it_copied_and_counts_on_from_there(sign_in, project, target, mem0, connect):
    connect(target, mem0)
    add_many(project, 5)
    mem0.fail(402, method="POST", path=mem0.ADDING, after=3, times=ALWAYS)
    client = sign_in()
    address = client.post(url("new_copy"), {"source": project.path, "target": target.path, "real": ""}).url
    Copy.objects.get().run()
    assert "It stopped after copying 3 memories." in client.get(address).text
    mem0.mend()
    client.post(address)
    Copy.objects.get().run()
    assert Copy.objects.get().tally == [{"label": "Copied", "count": 5, "fault": False}]
