"""From the moment that an erasure is ordered, its people are served to nobody."""

import json
from contextlib import nullcontext

import pytest
from django.utils import timezone

from memadmin.backends.local.store import LocalStore
from memadmin.backends.remote.store import RemoteStore
from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Unavailable
from memadmin.memories.models import Trace
from memadmin.memories.traces import storage
from memadmin.memories.transfer import exports
from memadmin.memories.write import edits, trash
from memadmin.people import aliases, legal_holds
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Suppression
from memadmin.privacy.erasure import mentions
from memadmin.privacy.erasure.jobs import MentionChoices
from memadmin.privacy.erasure.models import WAITING, Erasure
from memadmin.site.tenant_admin import deletion
from memadmin.trail.actions import Action
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.canaries import find_canaries
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.pages import url
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import exported
from tests.test_routes import ROUTES

ANYONE = {"user_id": "*"}
COMPOSED, DECOMPOSED = "zo\u00eb", "zoe\u0308"


@pytest.fixture(params=["local", "platform", "mem0_server"])
def backend(request, project, connect):
    if request.param != "local":
        connect(project, request.getfixturevalue(request.param))
    return request.param


def list_api_reads(memory, trashed, event_id):
    search = {"query": "Keeps a pet", "threshold": 0}
    message = {"user_id": "alice", "content": {"text": "Keeps a pet"}}
    scopes = [{"user_id": "alice"}, {"user_id": "tg:1"}, ANYONE, {"run_id": "chat"}, {"app_id": "web"}]
    return [
        *(("POST", f"/v{n}/memories/search/", search | {"filters": scope}) for n in (2, 3) for scope in scopes),
        *(("POST", f"/v{n}/memories/", {"filters": scope}) for n in (2, 3) for scope in scopes),
        ("POST", "/v1/memories/search/", search | {"user_id": "alice"}),
        ("GET", "/v1/memories/?user_id=alice", None),
        ("GET", f"/v1/memories/{memory.id}/", None),
        *(("GET", f"/v1/memories/{memory_id}/history/", None) for memory_id in (memory.id, trashed.id)),
        *(("GET", f"/v1/{path}/", None) for path in ("memories/events", "events", f"event/{event_id}", "entities")),
        ("POST", "/agent/v1/context/", message),
        ("POST", "/agent/v1/actions/MEM0_SEARCH_MEMORIES/", message),
        ("POST", "/agent/v1/recall/", {"namespace": "notes"}),
        ("GET", "/agent/v1/records/r1/?namespace=notes", None),
    ]


def test_no_route_serves_them_between_the_order_and_the_job(app, backend, sign_in):
    bot, admin = Caller(app), sign_in("admin", app.org)
    memory = MemoryFactory(tenant=app, memory="Keeps a pet quokka", run_id="chat", agent_id="zyxalice")
    trashed = trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="Kept a quokka").handle).memory
    MemoryFactory(tenant=app, user_id="tg:1", memory="Keeps a pet ferret")
    aliases.link_alias(COMMAND, get_subject_digest(memory), "tg:1")
    added = bot.post("/v3/memories/add/", {"messages": "Feeds a quokka", "user_id": "alice", "infer": False})
    bot.post("/v1/feedback/", {"memory_id": memory.id, "feedback": "NEGATIVE", "feedback_reason": "No quokka"})
    bot.post("/agent/v1/remember/", {"id": "r1", "text": "A quokka", "namespace": "notes", "user_id": "alice"})
    bot.put("/agent/v1/people/alice/", {"name": "Alice Quokka"})
    bot.found("Where is my quokka?", {"user_id": "alice"})
    storage.flush()
    trace = Trace.objects.get().pk
    request = exported(app)
    person = get_subject_digest(memory)
    things = {"memory": [memory.handle], "trashed": [trashed.handle], "person": [person], "": []}
    things["request format"] = [request.pk, "json"]
    # The pages of privacy work and the audit log go on naming whom they are about.
    names = ROUTES.keys() - {"audit", "audit_readers", "requests", "holds", "account_logout"}
    pages = [url(name, *things[ROUTES[name].arg], at="acme/bot") for name in names if ROUTES[name].arg in things]
    pages += [url("memories", q=text) for text in ("alice", "Keeps a pet", memory.id)]
    pages += [url("traces", open=trace), url("explain", trace=trace), url("explain", memory=memory.handle)]
    reads = list_api_reads(memory, trashed, added["event_id"])

    def list_serving():
        answers = {f"{path} {json.dumps(body)}": bot.send(method, path, body) for method, path, body in reads}
        answers |= {page: admin.get(page) for page in pages}
        answers["export"] = admin.post(url("export"), {"format": "jsonl"})
        assert {door for door, answer in answers.items() if answer.status_code >= 500} == set()
        return {door for door, answer in answers.items() if find_canaries(answer.getvalue())}

    served = list_serving()
    assert {f"{path} {json.dumps(body)}" for _, path, body in reads} - served == set()
    assert {"export", url("people", at="acme/bot"), url("traces", open=trace), url("trash", at="acme/bot")} <= served

    start(app)

    assert list_serving() == set()


def test_pages_stay_full_and_counts_right_and_a_namesake_is_served(app, other_app, backend):
    for user_id in (COMPOSED, DECOMPOSED, COMPOSED):
        MemoryFactory(tenant=app, user_id=user_id)
    MemoryFactory(tenant=app, user_id="bob", memory="Bob knows a fact")
    MemoryFactory(tenant=other_app, user_id=COMPOSED, memory="A namesake knows a fact")
    bot = Caller(app.project)

    start(app, COMPOSED)

    assert bot.found("Fact number", ANYONE, top_k=2, threshold=0) == ["A namesake knows a fact", "Bob knows a fact"]
    assert bot.post("/v3/memories/", {"filters": ANYONE})["count"] == 2
    assert bot.listed({"user_id": DECOMPOSED}) == ["A namesake knows a fact"]


def test_a_memory_dated_in_the_future_is_hidden_too(app):
    MemoryFactory(tenant=app, created_at=timezone.now().replace(year=2090, day=1).isoformat())
    start(app)
    assert Caller(app).everything() == []


def test_an_export_that_is_running_leaves_them_out_from_then_on(app, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 1)
    for user_id in ("bob", "alice", "carol"):
        MemoryFactory(tenant=app, user_id=user_id)
    rows = exports.export_rows(COMMAND)
    first = next(rows)

    start(app)

    assert [row["user_id"] for row in (first, *rows)] == ["bob", "carol"]


def test_under_a_hold_only_a_privacy_officer_sees_the_old_memories(app, backend, sign_in):
    bot = Caller(app)
    bot.add("Old quokka", user_id="alice", infer=False)
    erasure = start(app)
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    erasure.run()
    bot.add("New fact", user_id="alice", infer=False)

    support, officer = (sign_in(role, app).get(url("memories")).text for role in ("support", "privacy"))

    assert bot.everything() == ["New fact"]
    assert ("Old quokka" in support, "New fact" in support) == (False, True)
    assert ("Old quokka" in officer, "New fact" in officer) == (True, True)
    assert [row["memory"] for row in exports.export_rows(COMMAND)] == ["New fact"]


def test_they_stay_hidden_when_the_job_has_failed(app, monkeypatch):
    MemoryFactory(tenant=app)
    erasure = start(app)
    monkeypatch.setattr(LocalStore, "stage", lambda *args: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        list(erasure.steps())
    Erasure.objects.update(state=Erasure.State.FAILED)

    assert Caller(app).everything() == []


def test_they_stay_hidden_until_mem0_could_be_cleared(app, project, mem0, connect, monkeypatch):
    connect(project, mem0)
    bot = Caller(app)
    bot.add("Old quokka", user_id="alice", infer=False)
    erasure = start(app)

    def fail(*args, **options):
        raise Unavailable("Mem0 is down.", code="backend_unavailable")

    with monkeypatch.context() as outage:
        outage.setattr(RemoteStore, "walk", fail)
        erasure.run()
    bot.add("New fact", user_id="alice", infer=False)

    assert (sorted(mem0.texts()), bot.everything()) == (["New fact", "Old quokka"], ["New fact"])
    list(Erasure.objects.get().steps())
    assert (mem0.texts(), Suppression.objects.filter(unserved=True).count()) == (["New fact"], 0)


@pytest.mark.parametrize("path", ["acme/bot/web", "acme/bot", "acme"])
def test_a_tenant_that_is_being_deleted_is_shown_to_nobody_above_it(app, other_project, sign_in, path):
    memory = MemoryFactory(tenant=app, user_id="zyxalice", memory="Keeps a quokka")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="Kept a ferret").handle)
    MemoryFactory(tenant=other_project, memory="Of a rival")
    tenant = next(tenant for tenant in app.lineage if tenant.path == path)
    operator = sign_in()

    deletion.start_deletion(COMMAND, tenant, typed=tenant.name)

    pages = [url("memories"), url("people"), url("trash"), url("memory", memory.handle)]
    text = "".join(operator.get(page).text for page in pages)
    assert (find_canaries(text), "Of a rival" in text) == ([], True)


def test_an_upgrade_hides_those_whose_erasure_waits(app):
    MemoryFactory(tenant=app)
    start(app)
    Erasure.objects.update(state=Erasure.State.FAILED, error=WAITING)
    Suppression.objects.update(erasing=False)

    run_data_migration("people", "0009_hide_unfinished_erasures", "hide_unfinished")

    assert Caller(app).everything() == []


def wait_for_hold(erasure, app):
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    erasure.run()
    return hold


def finish(erasure, hold):
    legal_holds.release_hold(COMMAND, hold.pk)
    erasure.start()
    erasure.run()
    assert Erasure.objects.get().rounds == 1


def test_a_trace_that_names_only_their_run_is_hidden_from_the_order_on(app, backend, sign_in):
    bot, support = Caller(app), sign_in("support", app)
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id, run_id=f"chat-{user_id}")
        assert not bot.found(f"Question of {user_id}", {"run_id": f"chat-{user_id}", "agent_id": "other"})
    storage.flush()

    def list_shown():
        return [name for name in ("alice", "bob") if f"Question of {name}" in support.get(url("traces")).text]

    assert list_shown() == ["alice", "bob"]
    erasure = start(app)
    assert list_shown() == ([] if app.project.remote else ["bob"])
    wait_for_hold(erasure, app)
    assert list_shown() == ["bob"]


def test_an_old_memory_with_a_future_date_is_hidden_under_a_hold_and_then_erased(app, backend):
    bot = Caller(app)
    old = MemoryFactory(tenant=app, memory="Old quokka", created_at="2090-01-01T00:00:00Z")
    erasure = start(app)
    hold = wait_for_hold(erasure, app)
    bot.add("New fact", user_id="alice", infer=False)

    assert bot.everything() == ["New fact"]
    assert bot.send("GET", f"/v1/memories/{old.id}/", None).status_code == 404
    finish(erasure, hold)
    assert bot.everything() == ["New fact"]


def test_a_record_that_waits_to_be_erased_is_not_replaced_with_one_that_would_be_lost(app, backend):
    bot = Caller(app)
    record = {"id": "r1", "namespace": "notes", "user_id": "alice"}
    bot.post("/agent/v1/remember/", record | {"text": "Old quokka"})
    wait_for_hold(start(app), app)

    answer = bot.send("POST", "/agent/v1/remember/", record | {"text": "New fact"})

    assert (answer.status_code, "Use another" in answer.text) == (409, True)


@pytest.mark.parametrize("choice", ["delete", "redact"])
def test_a_mention_that_another_erasure_hides_does_not_pass_for_gone(app, choice):
    MemoryFactory(tenant=app, user_id="zoe")
    mention = MemoryFactory(tenant=app, memory="Knows Zoë")
    start(app)
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    erasure = start(app, "zoe", mentions=MentionChoices(["Zoë"], **{choice: [mention.handle]}))

    erasure.run()

    assert Erasure.objects.get(pk=erasure.pk).findings["mentions"] == {"status": "held", "held": 1}


def test_mentions_are_redacted_in_batches_that_each_have_their_event(app, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_CHUNK", 2)
    for number in range(5):
        Caller(app).found(f"Where is Zoë {number}?", {"user_id": "bob"})

    found = mentions.scrub_loose_text(COMMAND, app, ["Zoë"], except_for=[])

    events = Event.objects.filter(action=Action.MEMORY_REDACTED).order_by("pk")
    assert (found.count, [event.details["mentions"] for event in events]) == (5, [2, 2, 1])
    assert not any("Zoë" in trace.question["query"] for trace in Trace.objects.all())


def test_the_traces_of_their_runs_go_once_mem0_can_be_reached(app, project, mem0, connect, sign_in, monkeypatch):
    connect(project, mem0)
    MemoryFactory(tenant=app, run_id="chat")
    Caller(app).found("Where is my quokka?", {"run_id": "chat", "agent_id": "other"})
    erasure = start(app)

    def fail(*args, **options):
        raise Unavailable("Mem0 is down.", code="backend_unavailable")

    with monkeypatch.context() as outage:
        outage.setattr(RemoteStore, "walk", fail)
        erasure.run()

    assert (Trace.objects.count(), "quokka" in sign_in("support", app).get(url("traces")).text) == (1, False)
    Caller(app).add("New fact", user_id="alice", infer=False)
    Caller(app).found("New question", {"user_id": "alice"})
    list(Erasure.objects.get().steps())
    assert [trace.question["query"] for trace in Trace.objects.all()] == ["New question"]
    assert Erasure.objects.get().findings["kept"]["status"] == "clean"


def test_no_answer_to_a_write_has_what_is_hidden(app, backend):
    bot = Caller(app)
    bot.add("Likes tea", user_id="alice", infer=False, metadata={"pet": "quokka"})
    bot.put("/agent/v1/people/alice/", {"name": "Alice Quokka", "aliases": ["tg:quokka"]})
    wait_for_hold(start(app), app)

    assert "quokka" not in str(bot.put("/agent/v1/people/alice/", {"email": "new@example.com"})).lower()
    with pytest.raises(Conflict, match="until") if backend == "platform" else nullcontext():
        [outcome] = edits.add_memories(COMMAND, app, [{"user_id": "alice", "memory": "Likes tea"}])
        assert outcome.memory.metadata == {}
