"""A trace is the asker's. Those whom it only served have no say over it, and learn nothing from it."""

import json

import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.memories.write import redaction, trash
from memadmin.people import directory, legal_holds
from memadmin.privacy.access import contents
from memadmin.privacy.erasure import jobs
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.pages import url

ANYONE = {"user_id": "*"}
LENA_AND_PAT = {"user_id": {"in": ["lena", "pat"]}}


def person(app, user_id):
    return directory.get_or_create_person(app.project.pk, app.app_id, user_id)


def exported(app, user_id):
    storage.flush()
    people = directory.include_aliases([person(app, user_id)])
    groups = {source.label: rows for source, rows in contents.read_other_data(people)}
    return [row for chunk in groups["Traces of what agents asked"] for row in chunk]


def erase(app, user_id):
    erasure = jobs.erase_people(COMMAND, app, [person(app, user_id)])
    erasure.run()
    erasure.refresh_from_db()
    assert erasure.findings["kept"]["status"] == "clean"


def queries():
    storage.flush()
    return [trace.question["query"] for trace in Trace.objects.order_by("pk")]


def hold(app, user_id="lena"):
    legal_holds.place_on_id(COMMAND, app, user_id, reference="CASE-1")


def says(app, user_id, text, *, saved=False):
    """Send a message to an agent whose memories everyone shares."""
    bot = Caller(app, scope_mode="agent", auto_save=True)
    bot.post("/agent/v1/messages" if saved else "/agent/v1/context", {"user_id": user_id, "content": {"text": text}})


def forget_roles():
    """Put the traces as they were stored before they had roles, and work those out again."""
    storage.flush()
    Trace.objects.update(askers=[], owners={})
    run_data_migration("memories", "0013_roles_in_stored_traces", "fill_roles")


@pytest.fixture(params=["waiting", "stored", "migrated"])
def settle(request):
    """Leave the traces in the process, store them, or store them as the first release did."""
    return {"waiting": lambda: None, "stored": storage.flush, "migrated": forget_roles}[request.param]


@pytest.mark.parametrize("scope", [ANYONE, {"run_id": "r1"}, {"app_id": "web"}])
def test_an_export_has_what_she_asked_and_only_that_she_was_served_otherwise(app, app_api, scope):
    memory = MemoryFactory(tenant=app, user_id="nina", run_id="r1", memory="Likes tea")
    app_api.found("Do I like tea?", {"user_id": "nina"})
    app_api.found("Does Omar like tea?", scope)

    hers, served = exported(app, "nina")

    assert (hers["query"], hers["scope"]) == ("Do I like tea?", "user_id = nina")
    assert served["served"] == [{"memory_key": memory.handle, "score": None}]
    assert set(served) == {"at", "kind", "agent", "withheld", "served"}


def test_a_message_is_exported_to_its_sender_without_the_others_memories(app, settle):
    says(app, "nina", "I like tea", saved=True)
    says(app, "omar", "Who likes tea?")
    settle()

    [omars], [ninas] = exported(app, "omar"), exported(app, "nina")

    assert (omars["query"], omars["served"]) == ("Who likes tea?", [])
    assert ("query" in ninas, len(ninas["served"])) == (False, 1)


@pytest.mark.parametrize(
    "scope",
    [LENA_AND_PAT, {"AND": [ANYONE, {"NOT": [{"user_id": "lena"}]}]}, ANYONE, {"OR": [ANYONE, {"user_id": "lena"}]}],
)
def test_a_question_that_may_be_someone_elses_is_not_exported(app, app_api, settle, scope):
    MemoryFactory(tenant=app, user_id="lena")
    app_api.found("A fact about Omar", scope)
    settle()
    [row] = exported(app, "lena")
    assert "Omar" not in json.dumps(row)


def test_a_hit_does_not_say_which_namesake_asked(app, other_app, api):
    MemoryFactory(tenant=app, user_id="zoe", memory="Likes tea")
    MemoryFactory(tenant=other_app, user_id="zoe", memory="Keeps a wombat")
    assert api.found("Is tea good for my gout?", {"user_id": "zoe"}, top_k=1) == ["Likes tea"]
    api.found("Do I like tea?", {"user_id": "zoe", "app_id": "web"})

    assert [row.get("query") for row in exported(app, "zoe")] == [None, "Do I like tea?"]
    assert list(Trace.objects.order_by("pk").values_list("app_id", flat=True)) == ["", "web"]
    erase(other_app, "zoe")
    assert "gout" not in " ".join(queries())


def test_what_she_asked_under_an_alias_is_exported(app, app_api, settle):
    MemoryFactory(tenant=app, user_id="nina")
    app_api.put("/agent/v1/people/nina", {"aliases": ["tg:1"]})
    app_api.found("My fact", {"user_id": "tg:1"})
    settle()
    assert [row["query"] for row in exported(app, "nina")] == ["My fact"]


@pytest.mark.parametrize(
    ("any_backend", "settle", "held"),
    [
        *(("local", settle, held) for settle in ("waiting", "stored", "migrated") for held in (True, False)),
        *((backend, "stored", True) for backend in ("platform", "mem0_server")),
    ],
    indirect=["any_backend", "settle"],
)
def test_an_erasure_takes_its_person_out_of_someone_elses_trace(any_backend, app, support, settle, held):
    says(app, "pat", "I like tea", saved=True)
    says(app, "lena", "Who likes tea?")
    pat, lena = person(app, "pat"), person(app, "lena")
    if held:
        hold(app)
    settle()

    erase(app, "pat")

    assert queries() == ["Who likes tea?"]
    trace = Trace.objects.get()
    assert (list(trace.people), trace.askers, trace.owners) == ([lena.digest], [lena.digest], {})
    assert [(handle, checksum) for handle, _, checksum in trace.served] == [("", None)]
    assert not TraceRef.objects.filter(ref=pat.digest).exists()
    assert "no longer kept" in support.get(url("traces", open=trace.pk)).text


@pytest.mark.parametrize("scope", [LENA_AND_PAT, ANYONE])
def test_a_question_that_may_be_a_held_persons_outlives_an_erasure_without_the_erased_id(app, app_api, settle, scope):
    lenas, _ = (MemoryFactory(tenant=app, user_id=user_id) for user_id in ("lena", "pat"))
    app_api.found("Any fact?", scope)
    hold(app)
    settle()

    erase(app, "pat")

    assert queries() == ["Any fact?"]
    trace = Trace.objects.get()
    assert ('"pat"' in json.dumps(trace.question), {hit[0] for hit in trace.served}) == (False, {"", lenas.handle})


def test_the_erased_persons_own_words_go_even_from_a_trace_that_served_a_held_person(app, support, settle):
    says(app, "lena", "I like tea", saved=True)
    says(app, "pat", "I am ill, who likes tea?")
    hold(app)
    settle()

    erase(app, "pat")

    assert queries() == ["[redacted]"]
    assert "I like tea" in support.get(url("traces", open=Trace.objects.get().pk)).text
    assert support.get(url("explain", trace=Trace.objects.get().pk)).status_code == 200


@pytest.mark.usefixtures("any_backend")
def test_an_erasure_takes_what_was_asked_in_its_persons_runs_unless_a_held_person_was_there(app, app_api):
    for run_id in ("alone", "shared", "another"):
        app_api.found(f"Said in {run_id}", {"run_id": run_id})
    app_api.found("Said in trashed", {"run_id": "trashed"})
    for user_id, run_id in [("pat", "alone"), ("pat", "shared"), ("lena", "shared"), ("bob", "another")]:
        MemoryFactory(tenant=app, user_id=user_id, run_id=run_id)
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, user_id="pat", run_id="trashed").handle)
    hold(app)

    erase(app, "pat")

    assert queries() == ["Said in shared", "Said in another"]


def test_erasing_an_app_leaves_a_held_persons_trace_from_another_app(app, other_app, api):
    MemoryFactory(tenant=app, user_id="pat")
    MemoryFactory(tenant=other_app, user_id="lena")
    api.found("Any fact?", LENA_AND_PAT)
    storage.flush()
    hold(other_app)

    jobs.erase_everyone(COMMAND, app).run()

    assert (queries(), list(Trace.objects.get().people.values())) == (["Any fact?"], ["kiosk"])


def test_deleting_a_memory_for_good_leaves_the_same_words_from_someone_else(app, app_api):
    memory = MemoryFactory(tenant=app, user_id="pat", memory="I like tea")
    MemoryFactory(tenant=app, user_id="lena", memory="Likes tea")
    for scope in ({"user_id": "pat"}, LENA_AND_PAT, ANYONE):
        app_api.found("I like tea", scope)
    storage.flush()
    hold(app)

    trash.delete_memory(COMMAND, memory.handle)
    trash.purge_memory(COMMAND, memory.handle)

    assert queries() == ["[redacted]", "I like tea", "I like tea"]


@pytest.mark.parametrize("remembered", [True, False])
def test_a_redaction_leaves_a_held_persons_question(app, app_api, settle, remembered):
    memory = MemoryFactory(tenant=app, user_id="pat", memory="Lives in Zurich")
    if remembered:
        MemoryFactory(tenant=app, user_id="lena")
    app_api.found("Pat lives in Zurich", {"user_id": "pat"})
    app_api.found("Who lives in Zurich?", LENA_AND_PAT)
    hold(app.org)
    settle()

    redaction.redact_memory(COMMAND, memory.handle, ["Zurich"])

    assert queries() == ["Pat lives in [redacted]", "Who lives in Zurich?"]


def test_a_stored_trace_that_names_only_a_run_is_still_erased_with_its_person_after_an_upgrade(app):
    MemoryFactory(tenant=app, user_id="lena", run_id="r1", memory="Likes tea")
    Caller(app).found("Where is my parcel?", {"AND": [{"run_id": "r1"}, {"agent_id": "nobody"}]})
    storage.flush()
    refs = list(TraceRef.objects.values_list("ref", flat=True))
    TraceRef.objects.all().delete()
    run_data_migration("memories", "0017_run_refs", "add_run_refs")
    assert [TraceRef.objects.get().ref] == refs
    erase(app, "lena")
    assert queries() == []
