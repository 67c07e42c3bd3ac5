from datetime import timedelta

import pytest
from django.utils import timezone

from memadmin.agents.keys.api_keys import get_key_access, issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.undo import plans, rollbacks
from memadmin.insights.undo.models import Rollback, RollbackEntry
from memadmin.memories.models import Revision
from memadmin.memories.write import edits, redaction, trash
from memadmin.memories.write.reasons import UNTRUE, Reason
from memadmin.people import aliases, directory, legal_holds
from memadmin.people.models import Person
from memadmin.tenants import tree
from memadmin.trail.models import Event
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.memories.helpers import settle
from tests.pages import find, stored, url
from tests.privacy.requests.steps import stop_remembering


class Bot:
    def __init__(self, tenant, name="bot"):
        self.tenant, self.key = tenant, find_key(issue_key(COMMAND, tenant, agent=name))
        self.access = get_key_access(self.key)

    def add(self, text, **fields):
        return edits.add_memories(self.access, self.tenant, [{"memory": text, "user_id": "alice"} | fields])[0].memory

    def update(self, memory, text=None, **fields):
        edits.update_memories(self.access, [(stored(memory), fields | ({"memory": text} if text else {}))])

    def delete(self, memory):
        trash.delete_memory(self.access, memory.handle)
        settle()


@pytest.fixture
def bot(app):
    return Bot(app)


@pytest.fixture(params=["local", "platform", "mem0_server"])
def any_backend(request, project, connect):
    if request.param != "local":
        connect(project, request.getfixturevalue(request.param))


def correct(memory, /, **fields):
    edits.correct_memory(COMMAND, memory.handle, fields, reason=Reason("other"), seen=stored(memory).fingerprint)


def preview(client, bot=None, **asked):
    who = f"agent:{bot.key.agent_id}" if bot else ""
    return client.post(url("undo_run"), {"who": who, "since": "2020-01-01T00:00"} | asked, follow=True)


def confirm(client, previewed, **data):
    done = client.post(previewed.request["PATH_INFO"], data, follow=True)
    settle()
    return done


def verdicts(page):
    return {verdict.value: count for verdict, count in (page.context["undoable"] | page.context["left"]).items()}


def test_what_an_agent_added_changed_and_deleted_is_undone_after_a_preview(any_backend, support, app, bot):
    changed, deleted, _ = (MemoryFactory(tenant=app, memory=text) for text in ("Likes tea", "Has a cat", "Runs"))
    bot.update(bot.add("Nonsense"), "More nonsense")
    bot.update(changed, "Likes mud")
    bot.update(changed, "Likes sand")
    bot.update(deleted, "Has a dragon")
    bot.delete(deleted)

    page = preview(support, bot)

    assert verdicts(page) == {"remove": 1, "revert": 1, "restore": 1}
    assert sorted(find(support)) == ["Likes sand", "More nonsense", "Runs"]
    assert "<del>sand</del><ins>tea</ins>" in support.get(page.request["PATH_INFO"], {"verdict": "revert"}).text
    assert "Undid the changes to 3 memories" in confirm(support, page, ticket="SUP-1").text
    assert sorted(find(support)) == ["Has a cat", "Likes tea", "Runs"]
    assert Event.objects.get(action="run.undone").details["keys"] == [bot.key.ref]
    assert verdicts(preview(support, bot)) == {"unchanged": 3}


def test_later_edits_by_people_stay_field_by_field(support, app, bot):
    tagged, reworded, between = (MemoryFactory(tenant=app, memory=text) for text in ("Tea", "Cat", "Austin"))
    for memory in (tagged, reworded, between):
        bot.update(memory, f"Wrong {memory.text}")
    correct(tagged, tags=["vip"])
    correct(reworded, memory="Dog")
    correct(between, memory="Denver")
    bot.update(between, "Boston")
    correct(bot.add("Nearly right"), memory="Right")

    done = confirm(support, preview(support, bot))

    assert verdicts(done) == {"revert": 2, "overtaken": 2}
    assert sorted(find(support)) == ["Denver", "Dog", "Right", "Tea"]
    assert stored(tagged).tags == ("vip",)


def test_what_a_person_deleted_or_restored_since_stays_so(support, app, bot):
    deleted, restored = MemoryFactory(tenant=app), bot.add("Worth keeping")
    bot.update(deleted, "Wrong")
    bot.delete(restored)
    trash.delete_memory(COMMAND, deleted.handle)
    trash.restore_memory(COMMAND, restored.handle)

    assert verdicts(preview(support, bot)) == {"overtaken": 2}


def test_a_redaction_is_never_undone_and_does_not_vouch_for_a_memory(support, app, bot):
    changed, added = MemoryFactory(tenant=app, memory="PIN zq81, likes tea"), bot.add("PIN zq81, made up")
    bot.update(changed, "PIN zq81, likes mud")
    for memory in (changed, added):
        redaction.redact_memory(COMMAND, memory.handle, ["zq81"])

    confirm(support, preview(support, bot))

    [text] = find(support)
    assert text.endswith("likes tea")
    assert "zq81" not in text


def test_an_edit_after_the_preview_stays(support, bot):
    memory = bot.add("Nearly right")
    page = preview(support, bot)
    correct(memory, memory="Right")
    later = bot.add("Never shown")

    assert verdicts(confirm(support, page)) == {"overtaken": 1}
    assert (stored(memory).text, stored(later).text) == ("Right", "Never shown")


def test_locks_holds_and_a_wish_not_to_be_remembered_are_respected(support, app, bot):
    edits.set_locked(COMMAND, bot.add("Locked").handle, locked=True)
    bot.add("Held", user_id="bob")
    legal_holds.place_on_id(COMMAND, app, "bob", reference="CASE-1")
    bot.delete(MemoryFactory(tenant=app, user_id="carol"))
    stop_remembering([Person.objects.get(user_id="carol")])
    bot.add("Free")

    assert verdicts(confirm(support, preview(support, bot))) == {"remove": 1, "locked": 1, "held": 1, "refused": 1}
    assert sorted(find(support)) == ["Held", "Locked"]


def test_only_the_chosen_key_and_time_are_undone(support, app, bot):
    second_key, other = Bot(app), Bot(app, "other")
    for hours, text in [(5, "Too early"), (3, "In range"), (1, "Too late")]:
        Revision.objects.filter(handle=bot.add(text).handle).update(at=timezone.now() - timedelta(hours=hours))
    for writer in (second_key, other):
        memory = writer.add(f"By {writer.key.prefix}")
        Revision.objects.filter(handle=memory.handle).update(at=timezone.now() - timedelta(hours=3))
    hours = {name: (timezone.now() - timedelta(hours=n)).isoformat() for name, n in [("since", 4), ("until", 2)]}

    assert verdicts(preview(support, bot, **hours)) == {"remove": 2}
    confirm(support, preview(support, who=bot.key.ref, **hours))
    assert len(left := find(support)) == 4
    assert "In range" not in left


def test_a_run_is_undone_whichever_agents_took_part(any_backend, support, app, bot):
    bot.add("Bad", run_id="r1")
    Bot(app, "other").add("Also bad", run_id="r1")
    bot.delete(MemoryFactory(tenant=app, memory="By staff", run_id="r1"))
    bot.add("Another run", run_id="r2")

    confirm(support, preview(support, run="r1"))

    assert sorted(find(support)) == ["Another run", "By staff"]


def test_a_runs_edits_and_deletes_of_older_memories_are_undone_with_it(any_backend, support, app, bot):
    changed, deleted = bot.add("Likes tea", run_id="r0"), MemoryFactory(tenant=app, memory="Has a cat")
    bot.add("Bad", run_id="r1")
    bot.update(changed, "Likes mud")
    bot.delete(deleted)

    done = confirm(support, preview(support, run="r1"))

    assert verdicts(done) == {"remove": 1, "revert": 1, "restore": 1}
    assert sorted(find(support)) == ["Has a cat", "Likes tea"]


def test_a_run_reaches_older_memories_under_its_persons_other_ids(support, app, bot):
    older = MemoryFactory(tenant=app, user_id="tg:2", memory="Likes tea")
    aliases.link_alias(COMMAND, directory.get_subject_digest(bot.add("Bad", run_id="r1")), "tg:2")
    bot.update(older, "Likes mud")
    confirm(support, preview(support, run="r1"))
    assert find(support) == ["Likes tea"]


@pytest.mark.parametrize("doubt", ["another person", "another run", "much later"])
def test_what_may_not_be_the_runs_stays_and_the_page_says_so_before_and_after(support, app, bot, doubt):
    older = MemoryFactory(tenant=app, memory="Likes tea", user_id="bob" if doubt == "another person" else "alice")
    bad = bot.add("Bad", run_id="r1")
    if doubt == "another run":
        bot.add("Fine", run_id="r2")
    if doubt == "much later":
        Revision.objects.filter(handle=bad.handle).update(at=timezone.now() - timedelta(hours=1))
    bot.update(older, "Likes coffee")

    page = preview(support, run="r1")
    confirm(support, page)
    reloaded = support.get(page.request["PATH_INFO"])

    assert "This leaves the same agent's edits and deletes of 1 other memory" in page.text
    assert "This left the same agent's edits and deletes of 1 other memory" in reloaded.text
    assert (verdicts(reloaded), stored(older).text) == ({"remove": 1, "doubtful": 1}, "Likes coffee")


def test_undoing_a_run_leaves_an_earlier_edit_of_the_same_memory(support, app, bot):
    older = MemoryFactory(tenant=app, memory="Likes tea")
    bot.update(older, "Likes coffee")
    bot.add("Bad", run_id="r1")
    bot.update(older, "Likes mud")
    Bot(app, "other").update(older, categories=["food"])

    assert "1 other memory" in confirm(support, preview(support, run="r1")).text
    assert (stored(older).text, stored(older).categories) == ("Likes coffee", ("food",))


@pytest.mark.parametrize("ticked", [False, True])
def test_an_undo_retracts_only_if_that_is_ticked(support, bot, ticked):
    bot.add("Lives in Atlantis")
    confirm(support, preview(support, bot), retract="on" if ticked else "")
    assert Retraction.objects.exists() is ticked


def test_a_delete_that_mem0_has_not_confirmed_is_not_called_done(support, project, platform, connect, bot):
    connect(project, platform)
    bot.add("Nonsense")
    page = preview(support, bot)
    platform.hold()
    text = confirm(support, page).text
    assert ("1 delete is pending at Mem0" in text, ">In the trash<" in text) == (True, False)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("verdict", ["held", "overtaken"])
def test_a_hold_or_an_edit_during_the_undo_keeps_the_memory_and_is_reported(support, app, bot, verdict):
    memory = bot.add("Nearly right")
    page = preview(support, bot)
    rivals = {
        "held": lambda: legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1"),
        "overtaken": lambda: correct(memory, memory="Right"),
    }
    with barrier(plans, "build_plans", rivals[verdict]):
        done = confirm(support, page)
    assert (verdicts(done), bool(stored(memory))) == ({verdict: 1}, True)


def test_an_apps_staff_see_and_undo_only_what_was_done_in_their_app(sign_in, project, app, other_app):
    shared, _, _ = Bot(project, "shared"), Bot(project, "elsewhere"), Bot(other_app, "kiosk-bot")
    ours, theirs = shared.add("Ours", app_id="web"), shared.add("Theirs", app_id="kiosk")
    partner = sign_in("support", app)

    offered = partner.get(url("undo_run")).text
    page = preview(partner, shared)
    assert sign_in("support", project).get(page.request["PATH_INFO"]).status_code == 404
    confirm(partner, page)

    assert ("shared" in offered, "elsewhere" in offered, "kiosk-bot" in offered) == (True, False, False)
    assert (stored(ours), stored(theirs)) == (None, theirs)


def test_a_preview_shows_no_masked_text(support, app, bot):
    bot.update(MemoryFactory(tenant=app, memory="Keeps a quokka"), "Keeps a wombat")
    tree.configure(COMMAND, app, {"masking": "on"})

    page = preview(support, bot)

    assert verdicts(page) == {"revert": 1}
    assert ("quokka" in page.text, "wombat" in page.text) == (False, False)


def test_a_long_undo_is_a_job_whose_steps_can_be_repeated(support, app, bot, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 2)
    for n in range(5):
        bot.add(f"Nonsense {n}")
    page = preview(support, bot)
    assert "Looking at 5 memories" in page.text
    Rollback.objects.get().run()
    confirm(support, page)
    next(rollbacks.run_rollback(Rollback.objects.get()))  # A worker that was killed before it could save its place.

    Rollback.objects.get().run()

    assert (verdicts(support.get(page.request["PATH_INFO"])), find(support)) == ({"remove": 5}, [])
    assert "started already" in confirm(support, page).text


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "Choose an agent or a key, or name a run."),
        ({"run": "r1", "until": "2019-01-01T00:00"}, "The end must come after the start."),
        ({"run": "r9"}, "If the run only changed or deleted older memories, choose its agent instead."),
        ({"who": "key:999999"}, "Select a valid choice."),
        ({"run": "r1", "until": "9999-12-31T23:59:59"}, "Preview"),
    ],
)
def test_a_choice_that_cannot_be_undone_says_why(support, bot, asked, cause):
    bot.add("Fine", run_id="r2")
    assert cause in preview(support, **asked).text
    assert not Rollback.objects.exists()


def test_old_previews_are_dropped(support, bot):
    bot.add("Nonsense")
    preview(support, bot)
    Rollback.objects.update(created_at=timezone.now() - timedelta(days=2))
    rollbacks.drop_old()
    assert not RollbackEntry.objects.exists()


def test_a_fact_that_staff_have_since_called_wrong_is_not_brought_back(support, app, bot):
    deleted, changed = (MemoryFactory(tenant=app, memory=text) for text in ("Lives in Austin", "Is based in Austin"))
    bot.delete(deleted)
    bot.update(changed, "undefined")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="I live in Austin").handle, reason=UNTRUE)
    assert verdicts(preview(support, bot)) == {"overtaken": 2}
