import json

import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError

from memadmin.agents.extraction.models import SourceMessage
from memadmin.core import signatures
from memadmin.core.access import COMMAND
from memadmin.core.db import vacuum
from memadmin.core.errors import Forbidden, Invalid, NotFound
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import upload_storage
from memadmin.memories.write import edits, redaction, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs, targets
from memadmin.privacy.erasure.models import Erasure
from memadmin.tenants.permissions import get_access
from tests.api.caller import Caller
from tests.factories import MemoryFactory, StaffFactory
from tests.privacy.conftest import check_again, stored

pytestmark = pytest.mark.django_db(transaction=True)
OLD = "2020-01-01T00:00:00Z"


def corrected(memory, text, note=""):
    why = Reason("wrong", note=note)
    return edits.correct_memory(COMMAND, memory.handle, {"memory": text}, reason=why, seen=memory.fingerprint)


def find_people(tenant, user_id):
    targets.discover_people(COMMAND, tenant, user_id)
    return targets.look_up_people(COMMAND, tenant, user_id).best


def start(tenant, user_id="alice", **options):
    return jobs.erase_people(COMMAND, tenant, find_people(tenant, user_id), **options)


def test_erasure_leaves_nothing_of_a_person_and_all_of_everyone_else(app, other_app, erase):
    bot = Caller(app, user_id="alice")
    memory = corrected(MemoryFactory(tenant=app, memory="Works at Exampleco"), "Left Exampleco", note="Exampleco rang")
    edits.rate_memory(COMMAND, memory, rating="NEGATIVE", reason="Not Exampleco")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="Exampleco, trashed", tags=["Exampleco"]).handle)
    MemoryFactory(tenant=app, namespace="notes", content={"at": "Exampleco"}, expires_at=1000)
    MemoryFactory(tenant=app, user_id=None, agent_id="bot", subject="alice", memory="Heard of Exampleco")
    MemoryFactory(tenant=app, user_id="tg:quokka", memory="Exampleco again")
    bot.put("/agent/v1/people/alice", {"name": "Ms Exampleco", "aliases": ["tg:quokka"]})
    staff = StaffFactory()
    theirs, others = (
        uploads.receive_file(COMMAND, staff, app, ContentFile(f"memory,user_id\nExampleco,{each}"))
        for each in ("alice", "bob")
    )
    MemoryFactory(tenant=app, user_id="bob", memory="Likes tea")
    revisions = Revision.objects.count() - 1

    receipt = erase("tg:quokka")

    assert [word for word in ("exampleco", "alice", "quokka") if word in stored().lower()] == []
    assert bot.everything() == ["Likes tea"]
    assert [upload_storage().exists(each.file.name) for each in (theirs, others)] == [False, True]
    assert (receipt["verified"], [each["removed"] for each in receipt["stores"]]) == (True, [4])
    removed = {each["what"]: each["removed"] for each in receipt["other_data"]}
    assert [removed[what] for what in ("Memories in the trash", "Feedback", "Revisions and notes")] == [1, 1, revisions]
    assert {"backups", "no_subject"} <= {each["code"] for each in receipt["not_reached"]}


def test_without_yes_it_only_counts(app, run):
    MemoryFactory.create_batch(2, tenant=app)

    assert "acme/bot/web\n  Memories and records: 2\n" in run("erase", "acme", "--user", " alice ")
    assert len(Caller(app).everything()) == 2


def test_an_id_in_two_apps_may_be_two_people(app, other_app, other_project, erase):
    for tenant in (app, other_app, other_project):
        MemoryFactory(tenant=tenant)

    with pytest.raises(CommandError, match="--all-apps"):
        erase(at="acme")
    assert len(erase("alice", "--all-apps", at="acme")["stores"]) == 2
    assert len(Caller(other_project).everything()) == 1


@pytest.mark.parametrize("user_id", ["*", " ", ""])
def test_nobody_is_not_everybody(app, erase, user_id):
    MemoryFactory(tenant=app)

    with pytest.raises(CommandError, match="user_id"):
        erase(user_id)
    assert len(Caller(app).everything()) == 1


def test_only_privacy_staff_erase_and_only_in_their_tenant(app, other_app):
    MemoryFactory(tenant=app)
    people = list(Person.objects.all())

    with pytest.raises(Forbidden):
        jobs.erase_people(get_access(StaffFactory(role="support", tenant=app)), app, people)
    with pytest.raises(NotFound):
        jobs.erase_people(get_access(StaffFactory(role="privacy", tenant=other_app)), other_app, people)


def test_a_changed_receipt_fails_its_signature(app, erase):
    receipt = erase("alice", "--allow-unknown")

    assert signatures.verify("receipt", receipt)["public_key"] == signatures.get_public_key()
    with pytest.raises(Invalid, match="changed"):
        signatures.verify("receipt", receipt | {"tenant": "rival"})


def test_old_and_undated_data_stays_out_and_new_memories_come_in(app, other_project, erase, run, tmp_path):
    bot = Caller(app)
    erase("alice", "--allow-unknown")
    rows = [{"created_at": OLD}, {}, {"created_at": "2099-01-01"}, {"user_id": "bob"}]
    file = tmp_path / "old.jsonl"
    file.write_text("\n".join(json.dumps({"memory": f"Row {n}", "user_id": "alice"} | r) for n, r in enumerate(rows)))
    MemoryFactory(tenant=other_project, created_at=OLD)
    late = {"id": "s1", "type": "ai.react.query", "source": "bot", "time": OLD, "user_id": "alice", "data": {}}

    assert "not to be remembered: 2." in run("import", app.path, file, "--dry-run")
    assert "not to be remembered: 2." in run("import", app.path, file)
    with pytest.raises(CommandError):
        run("copy", other_project.path, app.path)
    assert bot.post("/agent/v1/signals", late, 409)["code"] == "erased"
    bot.add("New", user_id="alice")
    assert bot.everything() == ["New", "Row 2", "Row 3"]


def test_someone_who_asked_not_to_be_remembered_is_not(app, erase):
    bot = Caller(app, auto_save=True)
    erase("alice", "--stop-remembering", "--allow-unknown")

    assert bot.post("/v3/memories/add/", {"messages": "New", "user_id": "alice"}, 409)["code"] == "not_remembered"
    assert bot.post("/agent/v1/messages", {"user_id": "alice", "content": {"text": "Hi"}}) == {"saved": False}
    bot.put("/agent/v1/people/alice", {"name": "Alice"}, 409)
    bot.put("/agent/v1/people/other", {"aliases": ["alice"]}, 409)
    assert "alice" not in stored().lower()


def test_their_writes_wait_while_they_are_erased_so_none_is_acknowledged_and_lost(app):
    bot = Caller(app)
    bot.add("Old", user_id="alice")
    erasure = start(app)

    response = bot.send("POST", "/v3/memories/add/", {"messages": "New", "user_id": "alice"})
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    bot.add("Bob's", user_id="bob")
    jobs.run_to_receipt(erasure)
    assert bot.everything() == ["Bob's"]


def test_it_goes_on_after_a_kill_and_counts_each_memory_once(app):
    edits.add_memories(COMMAND, app, [{"memory": f"Fact {n}", "user_id": "alice"} for n in range(450)])
    next(start(app).steps())  # And no further.

    receipt = jobs.run_to_receipt(Erasure.objects.get()).document

    assert (receipt["verified"], receipt["stores"][0]["removed"]) == (True, 450)


def test_erasures_that_wait_together_share_one_clean_up(app, monkeypatch):
    scrubs = []
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda tables, patience: not scrubs.append(tables))
    for user_id in "abc":
        MemoryFactory(tenant=app, user_id=user_id)
    erasures = [start(app, user_id) for user_id in "abc"]
    for erasure in erasures:
        erasure.run()

    assert [jobs.run_to_receipt(erasure).verified for erasure in erasures] == [True] * 3
    assert len(scrubs) == 1


def test_files_that_could_not_be_cleaned_are_not_called_clean(app, monkeypatch):
    MemoryFactory(tenant=app)
    with monkeypatch.context() as patch:
        patch.setattr(vacuum, "rewrite_tables", lambda tables, patience: False)
        first = jobs.run_to_receipt(start(app)).document

    assert (first["verified"], first["files"]["status"]) == (False, "not_clean")
    second = check_again().receipt.document
    assert (second["verified"], second["replaces"]) == (True, first["id"])


def test_others_memories_that_mention_them_are_listed_and_then_deleted_or_redacted(app):
    MemoryFactory(tenant=app, memory="I am Zoë Quokka")
    said = {"tenant": app, "user_id": "bob"}
    live = MemoryFactory(**said, memory="Works with ZOË QUOKKA", metadata={"boss": "Zoë Quokka"})
    past = corrected(MemoryFactory(**said, memory="Married to Zoë Quokka"), "Single")
    trashed = trash.delete_memory(COMMAND, MemoryFactory(**said, memory="Owes Zoë Quokka").handle).memory
    doomed = MemoryFactory(**said, memory="Zoë Quokka's address")
    MemoryFactory(**said, memory="Likes quokkas")

    found = targets.find_mentions(COMMAND, app, ["zoë quokka"], except_for=find_people(app, "alice"))
    assert {each.shown.memory.handle: (each.in_trash, each.in_history) for each in found} == {
        **{live.handle: (False, False), doomed.handle: (False, False)},
        **{past.handle: (False, True), trashed.handle: (True, False)},
    }
    mentions = jobs.MentionChoices(["zoë quokka"], [doomed.handle], [live.handle, past.handle, trashed.handle])
    receipt = jobs.run_to_receipt(start(app, mentions=mentions)).document

    assert receipt["mentions"] == {"deleted": 1, "redacted": 3, "status": "clean"}
    assert Caller(app).everything() == ["Likes quokkas", "Single", "Works with [redacted]"]
    assert "zoë" not in stored().lower()


@pytest.mark.parametrize(
    ("term", "fields"),
    [
        ("zoë quokka", {"metadata": {"notes": [{"boss": "ZOË\nQUOKKA"}]}}),
        ("zoë", {"memory": "Knows Zoe\u0308"}),
        ("иван", {"metadata": {"ИВАН": True}}),
        ("ışık", {"tags": ["IŞIK"]}),
        ("山田", {"categories": ["山田さん"]}),
        ('o"neil', {"namespace": "n", "content": ['O"Neil']}),
        ("5551234", {"metadata": {"phone": 5551234}}),
        ("ana", {"source": "Ana's call"}),
        ("ana", {"namespace": "n", "kind": "ana"}),
    ],
)
def test_a_mention_is_found_however_the_database_spells_it(app, other_app, term, fields):
    memory = MemoryFactory(tenant=app, **fields)
    MemoryFactory(tenant=other_app, **fields)
    MemoryFactory(tenant=app, memory="Likes a banana", metadata={"café": "line\nbreak"})
    assert [each.shown.memory.handle for each in targets.find_mentions(COMMAND, app, [term], except_for=[])] == [
        memory.handle
    ]


def test_a_mention_is_found_in_the_message_that_a_fact_came_from(app):
    fact = MemoryFactory(tenant=app, user_id="bob", memory="Has a sister")
    said = {"project": app.project, "app_id": "web", "place": 0, "role": "user", "text": "Zoë is my sister"}
    SourceMessage.objects.create(**said).facts.set(Revision.objects.all())
    SourceMessage.objects.create(**said)  # No fact came of this one.

    [found] = targets.find_mentions(COMMAND, app, ["zoë"], except_for=[])

    assert (found.shown.memory.handle, found.in_history) == (fact.handle, True)


def test_a_redaction_can_be_repeated_from_its_marks_alone(app):
    first, second = (MemoryFactory(tenant=app, memory=f"Card 4111 1111, {n}") for n in "ab")
    redaction.redact_memory(COMMAND, first.handle, ["4111 1111"], copies=False)

    assert redaction.reapply_redaction(COMMAND, second.handle, Redaction.objects.get().marks)
    assert "4111 1111" not in stored()


def test_a_whole_tenant_can_be_erased(app, other_app):
    MemoryFactory(tenant=app, memory="Quokka")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="A quokka", user_id=None, agent_id="bot").handle)
    MemoryFactory(tenant=other_app, memory="Stays", user_id="bob")

    assert jobs.run_to_receipt(jobs.erase_everyone(COMMAND, app)).verified
    assert [word in stored().lower() for word in ("quokka", "alice", "stays")] == [False, False, True]
