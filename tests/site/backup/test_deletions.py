from datetime import timedelta

import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import redaction, trash
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from tests.api.conftest import api  # noqa: F401
from tests.factories import MemoryFactory
from tests.insights.corrections.test_withheld_writes import withhold_a_write
from tests.site.backup.steps import STAFF, delete_all, delete_for_good, served


def trashed():
    return sorted(row.memory.text for row in Trashed.objects.all())


def empty_the_trash():
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        trash.purge_due()


def test_what_staff_deleted_for_good_stays_gone_and_other_deletes_come_back(history, app):
    live, binned, mistake = (MemoryFactory(tenant=app, memory=text) for text in ("Card", "Other card", "Mistake"))
    trash.delete_memory(STAFF, binned.handle)
    with history.lost():
        delete_for_good(live)
        trash.purge_memory(STAFF, binned.handle)
        trash.delete_memory(STAFF, mistake.handle)
        empty_the_trash()

    assert "deletes for good (2)" in history.apply()
    assert (served(), trashed()) == (["Mistake"], [])
    assert set(Revision.objects.values_list("handle", flat=True)) == {mistake.handle}
    assert history.apply() == "Nothing had to be applied again.\n"


def test_a_persons_delete_all_comes_back_only_into_the_trash_even_once_that_was_emptied(history, app):
    MemoryFactory(tenant=app, user_id="alice", memory="Alice's")
    MemoryFactory(tenant=app, user_id="bob", memory="Bob's")
    wanted = MemoryFactory(tenant=app, user_id="alice", memory="Wanted after all")
    with history.lost():
        delete_all(app, "alice")
        trash.restore_memory(STAFF, wanted.handle)
        delete_all(app, "*")  # A wipe is the kind of mistake that a restore is for.
        empty_the_trash()

    assert "now in the trash (1)" in history.apply()
    assert (served(), trashed()) == (["Bob's", "Wanted after all"], ["Alice's"])


def test_a_delete_all_covers_what_a_mistake_had_already_put_in_the_trash(history, app, other_app):
    for tenant, user_id in ((app, "alice"), (app, "tg:42"), (app, "bob"), (other_app, "alice")):
        MemoryFactory(tenant=tenant, user_id=user_id, memory=f"{user_id} in {tenant.app_id}")
    aliases.link_alias(COMMAND, Person.objects.get(user_id="alice", app_id=app.app_id).digest, "tg:42")
    with history.lost():
        delete_all(app.project, "*")
        delete_all(app, "alice")

    history.apply()

    assert served() == [f"alice in {other_app.app_id}", f"bob in {app.app_id}"]
    assert trashed() == [f"alice in {app.app_id}", f"tg:42 in {app.app_id}"]


def test_a_redaction_reaches_the_traces_of_an_alias_whose_link_is_undone(history, project, api):  # noqa: F811
    memory = MemoryFactory(tenant=project, user_id="pat", memory="Pays with Zyxcard")
    MemoryFactory(tenant=project, user_id="quinn")
    api.post("/v3/memories/search/", {"query": "Is it Zyxcard?", "filters": {"user_id": "quinn"}})
    storage.flush()
    with history.lost():
        aliases.link_alias(COMMAND, Person.objects.get(user_id="pat").digest, "quinn")
        redaction.redact_memory(COMMAND, memory.handle, ["Zyxcard"])

    history.apply()

    assert "Is it [redacted]?" in str(list(Trace.objects.values()))


def test_a_write_that_was_held_for_review_stays_gone_after_its_persons_delete_all(history, project, api):  # noqa: F811
    for user_id in ("alice", "bob"):
        withhold_a_write(api, user_id)
    with history.lost():
        api.delete("/v1/memories/?user_id=alice")

    assert "dropped from the review queue (1)" in history.apply()
    assert [item.snapshot["user_id"] for item in ReviewItem.objects.all()] == ["bob"]


def test_an_old_ledger_leaves_what_was_restored_or_stored_again_after_it(history, app):
    forgotten = MemoryFactory(tenant=app, user_id="bob", memory="Restored")
    delete_for_good(first := MemoryFactory(tenant=app, id="note-1", memory="First"))
    delete_all(app, "bob")
    history.keep_ledger()
    trash.restore_memory(STAFF, forgotten.handle)
    assert MemoryFactory(tenant=app, id="note-1", memory="Second").handle == first.handle

    history.apply()

    assert served() == ["Restored", "Second"]


def test_a_restored_database_passes_on_what_its_ledger_knew(history, app):
    card = MemoryFactory(tenant=app, memory="Card")
    MemoryFactory(tenant=app, user_id="bob", memory="Bob's")
    with history.lost():
        delete_for_good(card)
        delete_all(app, "bob")
    with history.lost():
        history.apply()

    history.apply()

    assert (served(), trashed()) == ([], ["Bob's"])


def test_a_hold_that_stands_keeps_it_out_of_service_until_its_release(history, app):
    card = MemoryFactory(tenant=app, memory="Card")
    with history.lost():
        delete_for_good(card)
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    assert "a legal hold keeps out of service until it ends: 1." in history.apply()
    trash.purge_due()
    assert (served(), trashed()) == ([], ["Card"])
    legal_holds.release_hold(COMMAND, hold.pk)
    trash.purge_due()
    assert trashed() == []


def test_a_held_persons_delete_all_stays_in_the_trash(history, app):
    MemoryFactory(tenant=app, memory="Evidence")
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    with history.lost():
        delete_all(app, "alice")

    history.apply()
    empty_the_trash()

    assert (served(), trashed()) == ([], ["Evidence"])


def test_an_id_that_was_held_as_an_alias_stays_held(history, app):
    for user_id in ("pat", "quinn", "bystander"):
        MemoryFactory(tenant=app, user_id=user_id)
    with history.lost():
        aliases.link_alias(COMMAND, Person.objects.get(user_id="pat").digest, "quinn")
        legal_holds.place_on_id(COMMAND, app, "pat", reference="CASE-1")

    assert "now have a hold of their own" in history.apply()
    assert [person.user_id for person in Person.objects.order_by("pk") if legal_holds.find_holds([person])] == [
        "pat",
        "quinn",
    ]
    assert history.apply() == "Nothing had to be applied again.\n"


def test_a_hold_keeps_what_it_kept_then_and_stops_nothing_that_came_before_it(history, project, api):  # noqa: F811
    card = MemoryFactory(tenant=project, user_id="lena", memory="Card")
    for user_id in ("lena", "pat"):
        MemoryFactory(tenant=project, user_id=user_id, memory=f"Tea for {user_id}")
    api.post("/v3/memories/search/", {"query": "Tea with Zyxpat", "filters": {"user_id": "lena"}})
    storage.flush()
    with history.lost():
        delete_for_good(card)
        legal_holds.place_on_id(COMMAND, project, "lena", reference="CASE-1")
        pat = list(Person.objects.filter(user_id="pat"))
        jobs.run_to_receipt(jobs.erase_people(COMMAND, project, pat, mentions=jobs.MentionChoices(["Zyxpat"])))
        traces = list(Trace.objects.values())

    history.apply()

    assert (served(), trashed()) == (["Tea for lena"], [])
    assert "Zyxpat" in str(traces)
    assert list(Trace.objects.values()) == traces


def test_a_link_that_was_undone_before_an_erasure_passes_on_no_hold(history, app):
    for user_id in ("pat", "quinn"):
        MemoryFactory(tenant=app, user_id=user_id, memory=user_id)
    pat, quinn = Person.objects.order_by("user_id")
    aliases.link_alias(COMMAND, pat.digest, "quinn")
    with history.lost():
        aliases.unlink_alias(COMMAND, pat.digest, quinn.digest)
        legal_holds.place_on_id(COMMAND, app, "pat", reference="CASE-1")
        jobs.run_to_receipt(jobs.erase_people(COMMAND, app, [Person.objects.get(user_id="quinn")]))

    history.apply()

    assert served() == ["pat"]


def test_a_hold_stops_a_redaction_until_the_ledger_is_applied_after_its_release(history, app):
    memory = MemoryFactory(tenant=app, memory="Sister of Zyxname")
    with history.lost():
        redaction.redact_memory(COMMAND, memory.handle, ["zyxname"])
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    assert "A legal hold has stopped a redaction." in history.apply()
    assert served() == ["Sister of Zyxname"]
    legal_holds.release_hold(COMMAND, hold.pk)
    history.apply()
    assert served() == ["Sister of [redacted]"]


def test_an_erasure_that_was_waiting_for_a_hold_goes_on_waiting(history, app):
    MemoryFactory(tenant=app, memory="Evidence")
    with history.lost():
        jobs.erase_people(COMMAND, app, list(Person.objects.all()))
        legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    assert "Erasures that wait for a legal hold" in history.apply()
    Erasure.objects.get().run()
    assert served() == ["Evidence"]
    legal_holds.release_hold(COMMAND, Hold.objects.get().pk)
    jobs.start_due_rounds()
    assert jobs.run_to_receipt(Erasure.objects.get()).verified
    assert served() == []


def test_at_mem0_the_trash_and_history_of_what_was_deleted_for_good_stay_gone(history, app, connect, mem0):
    connect(app.project, mem0)
    live, binned = MemoryFactory(tenant=app, memory="Card"), MemoryFactory(tenant=app, memory="Other card")
    trash.delete_memory(STAFF, binned.handle)
    with history.lost():
        delete_for_good(live)
        delete_for_good(trash.restore_memory(STAFF, binned.handle))  # Mem0 gives it a new key.

    assert "Mem0 was not restored" in history.apply()
    assert (mem0.texts(), trashed(), Revision.objects.count()) == ([], [], 0)
