"""A legal hold that comes while an erasure is under way."""

from datetime import timedelta

import pytest

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.local.store import LocalStore
from memadmin.backends.remote.platform import PlatformClient
from memadmin.backends.remote.server import ServerClient
from memadmin.backends.remote.store import RemoteStore
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Unavailable
from memadmin.memories import people_index
from memadmin.memories.models import Feedback, Revision, Trashed
from memadmin.memories.remote import reconciliation
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.people import aliases, directory, legal_holds
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import jobs, removal, targets
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.conftest import check_again, stored
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import act, fresh, planned, started

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _names_in_metadata(project):
    people_index.configure_tenant(COMMAND, project, {"name_key": "name"}).run()


def hold(user_id="alice"):
    return legal_holds.place_on_person(COMMAND, Person.objects.get(user_id=user_id).digest, reference="CASE-1")


def release():
    for pk in Hold.objects.values_list("pk", flat=True):
        legal_holds.release_hold(COMMAND, pk)


def stopped_by_hold(erasure):
    with pytest.raises(Conflict, match="so it waits"):
        jobs.run_to_receipt(erasure)
    return erasure


def resumed(erasure):
    release()
    jobs.start_due_rounds()
    erasure.refresh_from_db()
    return jobs.run_to_receipt(erasure)


def kept():
    return [memory.text for part in Stores(COMMAND).walk(EVERYTHING) for memory in part]


def say(bot, text, user_id="alice", **fields):
    return bot.add(text, user_id=user_id, infer=False, **fields)


@pytest.fixture(params=["local", "platform", "mem0_server"])
def store(request, project, connect):
    """The class of the project's backend."""
    if request.param == "local":
        return LocalStore
    connect(project, request.getfixturevalue(request.param))
    return RemoteStore


def test_a_hold_between_the_check_and_the_write_wins(app, store):
    bot = Caller(app)
    say(bot, "Keeps a quokka")
    erasure = start(app)

    with barrier(store, "stage", hold):
        stopped_by_hold(erasure)

    assert (bot.everything(), kept(), Revision.objects.count()) == ([], ["Keeps a quokka"], 1)
    assert resumed(erasure).verified
    assert (bot.everything(), "quokka" in stored()) == ([], False)


def test_a_hold_that_comes_while_mem0_deletes_keeps_that_memory_in_the_trash(app, project, mem0, connect):
    connect(project, mem0)
    bot = Caller(app)
    for text in ("Quokka one", "Quokka two"):
        say(bot, text)
    erasure = start(app)

    with barrier(PlatformClient if mem0.kind == "mem0-platform" else ServerClient, "delete", hold, before=True):
        stopped_by_hold(erasure)

    assert sorted([*mem0.texts(), Trashed.objects.get().memory.text]) == ["Quokka one", "Quokka two"]
    assert Revision.objects.filter(action="memory.added").count() == 2
    assert resumed(erasure).verified
    assert (mem0.texts(), "Quokka" in stored()) == ([], False)


@pytest.mark.parametrize("choice", ["delete", "redact"])
def test_a_hold_on_whoever_mentions_them_wins_until_it_is_released(app, store, choice):
    bot = Caller(app)
    say(bot, "Knows Zoë", "bob")
    handle = Revision.objects.get().handle
    erasure = jobs.erase_people(
        COMMAND,
        app,
        [directory.draft_person(app.project.pk, "web", "zoe")],
        mentions=jobs.MentionChoices(["zoë"], **{choice: [handle]}),
        allow_unknown=True,
    )

    with barrier(trash, "get_live_or_trashed", lambda: hold("bob")):
        receipt = jobs.run_to_receipt(erasure)

    assert bot.everything() == ["Knows Zoë"]
    assert receipt.document["mentions"] == {"deleted": 0, "redacted": 0, "status": "held", "held": 1}
    assert (receipt.verified, receipt.only_held) == (False, True)
    release()
    assert check_again().receipt.verified
    assert "Zoë" not in stored() + "".join(bot.everything())


def test_a_hold_between_the_check_and_the_deletion_of_a_mention_wins(app):
    MemoryFactory(tenant=app)
    mention = MemoryFactory(tenant=app, user_id="bob", memory="Knows Zoë")
    erasure = start(app, mentions=jobs.MentionChoices(["zoë"], [mention.handle]))

    with barrier(LocalStore, "stage", lambda: hold("bob"), call=2):
        receipt = jobs.run_to_receipt(erasure)

    assert (Caller(app).everything(), receipt.document["mentions"]["status"]) == (["Knows Zoë"], "held")


def plan_with_a_held_mention(officer, app, **choices):
    """Find the mention on the page, and go on with what it then shows as chosen, but for `choices`."""
    bot = Caller(app)
    say(bot, "Likes tea")
    say(bot, "Knows Zoë", "bob")
    hold("bob")
    request = planned(app)
    page, form = url("request_plan", request.pk), {"people": request.people, "terms": "Zoë"}
    [(mention, shown)] = officer.post(page, form | {"find": ""}).context["mentions"]
    choice = {f"mention:{mention.shown.memory.handle}": choices.get("act", shown)}
    officer.post(page, form | choice | {"searched": "Zoë", "save": ""})
    return request


@pytest.mark.parametrize(("choices", "left"), [({}, ["Knows [redacted]"]), ({"act": "delete"}, [])])
def test_a_mention_that_was_held_all_along_is_not_clean_until_the_release(app, store, sign_in, choices, left):
    officer = sign_in("privacy", app)
    request = plan_with_a_held_mention(officer, app, **choices)

    assert not act(officer, request, "run", confirm="alice")
    receipt = jobs.run_to_receipt(fresh(request).erasure)

    assert receipt.document["mentions"] == {"deleted": 0, "redacted": 0, "status": "held", "held": 1}
    assert "legal_hold" in [limit["code"] for limit in receipt.document["not_reached"]]
    page = officer.get(url("receipt", receipt.pk)).text
    assert "Kept for a hold" in page
    assert ">Verified<" not in page + officer.get(url("receipts")).text
    assert (check_again().receipt.only_held, Caller(app).everything()) == (True, ["Knows Zoë"])
    release()
    assert check_again().receipt.verified
    assert (Caller(app).everything(), "Zoë" in stored(), fresh(request).is_open) == (left, False, False)


def test_a_held_mention_that_the_officer_keeps_is_still_kept_when_the_plan_is_opened_again(app, sign_in):
    officer = sign_in("privacy", app)
    request = plan_with_a_held_mention(officer, app, act="")

    [(_, shown)] = officer.get(url("request_plan", request.pk)).context["mentions"]

    assert (shown, fresh(request).plan["redact"]) == ("", [])


def test_a_held_persons_trace_that_mentions_them_is_cleaned_after_the_release(app):
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id)
    Caller(app).found("Where is Zoë?", {"user_id": "bob"})
    hold("bob")

    receipt = jobs.run_to_receipt(start(app, mentions=jobs.MentionChoices(["zoë"])))

    assert (receipt.only_held, receipt.document["mentions"]["held"]) == (True, 1)
    assert (check_again().receipt, "Zoë" in stored()) == (receipt, True)
    release()
    erasure = check_again()
    assert (erasure.receipt.verified, erasure.receipt.document["mentions"]["elsewhere"]) == (True, 1)
    assert (erasure.sealed, "Zoë" in stored()) == ("", False)


@pytest.mark.parametrize(("filters", "is_said"), [({"run_id": "chat"}, True), ({"user_id": "bob"}, False)])
def test_the_receipt_says_when_a_hold_keeps_a_question_that_may_be_theirs(app, filters, is_said):
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id, run_id="chat", memory="Likes tea")
    Caller(app).found("Any tea left?", filters)
    hold("bob")

    receipt = jobs.run_to_receipt(start(app))

    assert "Any tea left?" in stored()
    assert ("held_questions" in [limit["code"] for limit in receipt.document["not_reached"]]) == is_said


def test_their_writes_are_taken_during_the_hold_and_outlive_the_erasure(app, store):
    bot = Caller(app)
    say(bot, "Old quokka", metadata={"name": "Ms Quokka"})
    bot.delete(f"/v1/memories/{say(bot, 'Trashed quokka')}/")
    bot.put("/agent/v1/people/alice", {"name": "Alice Quokka", "aliases": ["tg:quokka"]})
    erasure = start(app)
    hold()

    say(bot, "Before the worker noticed")
    stopped_by_hold(erasure)
    rated = say(bot, "Through the alias", "tg:quokka")
    bot.post("/v1/feedback/", {"memory_id": rated, "feedback": "POSITIVE"})
    bot.delete(f"/v1/memories/{say(bot, 'New, and trashed')}/")
    bot.put("/agent/v1/people/alice", {"email": "new@example.com"})
    jobs.start_due_rounds()
    erasure.refresh_from_db()
    assert erasure.waiting
    assert "Old quokka" in kept()
    assert bot.everything() == ["Before the worker noticed", "Through the alias"]

    assert resumed(erasure).verified
    check_again()
    assert bot.everything() == ["Before the worker noticed", "Through the alias"]
    assert ([row.memory.text for row in Trashed.objects.all()], Feedback.objects.count()) == (["New, and trashed"], 1)
    assert list(Person.objects.values_list("user_id", "typed_email")) == [("alice", "new@example.com")]
    assert "quokka" not in stored().lower()


def test_what_they_say_again_during_the_hold_outlives_the_erasure_without_its_old_copy(app, store):
    bot = Caller(app)
    old = say(bot, "Is allergic to nuts", metadata={"from": "quokka"})
    erasure = start(app)
    hold()
    stopped_by_hold(erasure)

    new = say(bot, "Is allergic to nuts")

    assert old != new == say(bot, "Is allergic to nuts")
    assert (bot.everything(), Trashed.objects.get().memory.metadata) == (["Is allergic to nuts"], {"from": "quokka"})
    assert resumed(erasure).verified
    check_again()
    assert (bot.get(f"/v1/memories/{new}/")["memory"], "quokka" in stored()) == ("Is allergic to nuts", False)


def test_a_hold_that_came_and_went_before_the_worker_looked_loses_no_write(app):
    bot = Caller(app)
    say(bot, "Old")
    erasure = start(app)
    hold()
    say(bot, "New")
    said = {"project": app.project, "app_id": "web", "person": erasure.people[0], "place": 0, "role": "user"}
    for revision, text in zip(Revision.objects.order_by("pk"), ("Said before", "Said since"), strict=True):
        SourceMessage.objects.create(**said, text=text).facts.set([revision])
    release()

    assert jobs.run_to_receipt(erasure).verified
    assert (bot.everything(), SourceMessage.objects.get().text) == (["New"], "Said since")


def test_an_older_hold_on_the_id_that_a_restore_brought_back_loses_no_write(app):
    bot = Caller(app)
    say(bot, "Old")
    erasure = start(app)
    legal_holds.place_on_id(COMMAND, app.org, "alice", reference="CASE-1")
    Hold.objects.update(placed_at=erasure.created_at - timedelta(days=1), people=[])
    say(bot, "New")

    assert resumed(stopped_by_hold(erasure)).verified
    assert bot.everything() == ["New"]


def test_an_add_from_before_the_erasure_that_mem0_ends_during_the_hold_is_not_new(
    app, project, platform, connect, monkeypatch
):
    monkeypatch.setattr(removal, "IN_FLIGHT", timedelta())
    connect(project, platform)
    bot = Caller(app)
    say(bot, "Old")
    platform.hold()
    bot.post("/v3/memories/add/", {"messages": "Said before", "user_id": "alice"})
    erasure = start(app)
    hold()
    platform.release()
    reconciliation.reconcile_due()

    assert resumed(stopped_by_hold(erasure)).verified
    assert platform.texts() == []


def test_the_request_says_that_it_waits(app, sign_in):
    MemoryFactory(tenant=app)
    request = started(app)
    hold()
    stopped_by_hold(request.erasure)

    page = sign_in("privacy", app).get(url("request", request.pk)).text

    assert "Waiting for a legal hold" in page
    assert "It stopped" not in page


def test_a_hold_keeps_a_late_write_and_the_receipt_says_so(app, project, platform, connect, monkeypatch):
    monkeypatch.setattr(removal, "IN_FLIGHT", timedelta())
    connect(project, platform)
    bot = Caller(app)
    say(bot, "Old")
    jobs.run_to_receipt(start(app))
    platform.seed("Late", user_id="alice", app_id="web")
    say(bot, "New")
    hold()

    assert (check_again().receipt.only_held, platform.texts()) == (True, ["Late", "New"])
    release()
    assert (check_again().receipt.verified, platform.texts()) == (True, ["New"])


def test_their_writes_wait_until_the_last_of_two_erasures_has_ended(app):
    bot = Caller(app)
    say(bot, "Old")
    first, second = start(app), start(app)

    jobs.run_to_receipt(second)
    bot.post("/v3/memories/add/", {"messages": "New", "user_id": "alice"}, 503)
    jobs.run_to_receipt(first)
    say(bot, "New")


def test_no_id_is_linked_or_unlinked_while_they_are_erased(app):
    for user_id in ("alice", "tg:1", "bob"):
        MemoryFactory(tenant=app, user_id=user_id)
    alice, alias, bob = (Person.objects.get(user_id=user_id).digest for user_id in ("alice", "tg:1", "bob"))
    aliases.link_alias(COMMAND, alice, "tg:1")
    start(app)

    with pytest.raises(Unavailable, match="being erased"):
        aliases.link_alias(COMMAND, alice, "bob")
    with pytest.raises(Unavailable, match="being erased"):
        aliases.link_alias(COMMAND, bob, "tg:1")
    with pytest.raises(Unavailable, match="being erased"):
        aliases.unlink_alias(COMMAND, alice, alias)


def test_someone_who_became_anothers_alias_since_they_were_chosen_is_not_erased_with_that_other(app):
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id, memory=f"Of {user_id}")
    bob = Person.objects.get(user_id="bob").digest

    with (
        barrier(targets, "clean_terms", lambda: aliases.link_alias(COMMAND, bob, "alice")),
        pytest.raises(Conflict, match="linked or unlinked"),
    ):
        start(app)
    assert Caller(app).everything() == ["Of alice", "Of bob"]


def test_an_id_that_was_linked_during_the_hold_keeps_its_memories(app):
    bot = Caller(app)
    say(bot, "Of alice")
    say(bot, "Of bob", "bob")
    erasure = start(app)
    hold()
    aliases.link_alias(COMMAND, erasure.people[0], "bob")

    assert resumed(stopped_by_hold(erasure)).verified
    assert bot.listed({"user_id": "alice"}) == ["Of bob"]


def test_a_new_metadata_key_leaves_a_held_persons_name(app):
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id, metadata={"name": user_id.title()})
    hold()

    people_index.configure_tenant(COMMAND, app, {"name_key": "nick"}).run()

    assert dict(Person.objects.values_list("user_id", "found_name")) == {"alice": "Alice", "bob": ""}


def test_forgetting_a_memory_leaves_a_held_persons_name(app):
    [outcome] = edits.add_memories(COMMAND, app, [{"memory": "Hi", "user_id": "alice", "metadata": {"name": "Alice"}}])
    trash.delete_memory(COMMAND, outcome.memory.handle)
    hold()

    people_index.remove_details(Stores(COMMAND), [outcome.memory])

    assert Person.objects.get().name == "Alice"
