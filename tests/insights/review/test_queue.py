import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.core.access import COMMAND
from memadmin.insights.review import queue, rules, scans
from memadmin.insights.review.models import ReviewItem, Scan
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import trash
from memadmin.people import directory, legal_holds
from memadmin.tenants import tree
from tests.factories import MemoryFactory
from tests.insights.review.steps import ALICE, CARD, decide, memory, say, waiting
from tests.memories.helpers import as_role, correct, texts
from tests.pages import url

BLUE, AGAIN = "Favorite color is blue", "favorite color is blue."
ANA, BEA = "My name is Ana", "My name is Bea"


def scan(project):
    while (job := scans.start_scan(COMMAND, project)).run() or job.state == "running":
        pass
    assert job.state == "done"


def test_duplicates_and_conflicts_are_offered_and_nothing_is_removed_unasked(any_backend, api, support):
    for text in (BLUE, AGAIN, ANA, BEA):
        say(api, text, metadata={text: 1})
    say(api, BLUE, user_id="bob")
    assert sorted(waiting()) == [("conflict", ANA, BEA), ("duplicate", BLUE, AGAIN)]
    assert len(texts()) == 5

    for item in ReviewItem.objects.all():
        support.post(url("decide", item.pk), {"decision": "newer", "retract": "on"})
    assert (api.listed(ALICE), waiting()) == ([BEA, AGAIN], [])
    assert memory(AGAIN).metadata == {BLUE: 1, AGAIN: 1}
    assert say(api, ANA)["results"][0]["event"] == "NOOP"


def test_keeping_one_retracts_only_what_the_other_alone_said(api, support):
    say(api, ["Lives in Austin and has a red bike", "Lives in Boston and has a red bike"])
    decide(support, "newer", retract="on")
    assert [say(api, text)["results"][0]["event"] for text in ("Has a red bike", "Lives in Austin")] == ["ADD", "NOOP"]


def test_three_alike_are_merged_a_pair_at_a_time(api, support):
    for text in (BLUE, AGAIN, "My favourite colour is blue"):
        say(api, text)
    while waiting():
        decide(support, "older")
    assert texts() == [BLUE]


def test_a_dismissed_item_stays_dismissed(api, project, support):
    say(api, [ANA, BEA])
    decide(support, "dismiss")
    correct(memory(ANA), tags=["checked"])
    scan(project)
    assert (waiting(), len(texts())) == ([], 2)


def test_an_item_goes_when_its_memory_changes_and_cannot_be_decided_unseen(api, support):
    say(api, [ANA, BEA])
    waiting()
    correct(memory(BEA), memory="Likes tea")
    assert support.post(url("decide", ReviewItem.objects.get().pk), {"decision": "newer"}).status_code == 409
    assert (waiting(), len(texts())) == ([], 2)


def test_negative_feedback_waits_until_the_memory_is_corrected(any_backend, api):
    [added] = say(api, ANA)["results"]
    api.post("/v1/feedback/", {"memory_id": added["id"], "feedback": "NEGATIVE"})
    assert waiting() == [("feedback", ANA)]
    correct(memory(ANA), memory=BEA)
    assert waiting() == []


def test_one_click_redacts_a_memory_its_revisions_and_its_traces(any_backend, api, support):
    api.found(f"Is {CARD} on file?", ALICE)
    storage.flush()
    say(api, f"Pays with {CARD}", metadata={"note": "or 5555555555554444"})
    api.found(f"Charge {CARD}", ALICE)  # Its trace is still in the buffer.
    correct(memory(f"Pays with {CARD}"), memory="Pays by card")
    assert CARD in (waiting() and support.get(url("review")).text)
    decide(support, "redact")
    assert (waiting(), memory("Pays by card").metadata) == ([], {"note": "or [redacted]"})
    assert CARD not in str(list(Revision.objects.values()))
    storage.flush()
    assert [each.question["query"] for each in Trace.objects.order_by("pk")] == [
        "Is [redacted] on file?",
        "Charge [redacted]",
    ]


@pytest.mark.parametrize(("said", "decision"), [([BLUE, AGAIN], "older"), ([f"Pays with {CARD}"], "redact")])
def test_a_legal_hold_stops_merges_and_redactions(api, project, support, said, decision):
    say(api, said)
    legal_holds.place_on_id(COMMAND, project, "alice", reference="CASE-1")
    decide(support, decision, status=409)
    assert sorted(texts()) == sorted(said)


@pytest.mark.parametrize("infer", [False, True])
def test_a_project_redacts_or_refuses_on_write(any_backend, api, project, infer):
    tree.configure(COMMAND, project, {"email_key": "email"})
    rules.set_rules(COMMAND, project, {"card": "refuse", "email": "redact"})
    refused = api.post("/v3/memories/add/", {"messages": f"Pays with {CARD}", "infer": infer, **ALICE}, status=400)
    assert ("Card number" in refused["detail"], CARD in str(refused)) == (True, False)

    say(api, "Write to al@example.com", metadata={"email": "al@example.com"}, infer=infer, async_mode=False)
    assert (texts(), waiting()) == (["Write to [redacted]"], [])
    assert memory("Write to [redacted]").metadata == {"email": "al@example.com"}


def test_a_redaction_takes_a_card_out_of_traces_however_it_is_grouped(api, support):
    api.found(f"{CARD.replace(' ', '')} or {CARD.replace(' ', '-')}", ALICE)
    storage.flush()
    say(api, f"Pays with {CARD}")
    decide(support, "redact")
    assert Trace.objects.get().question["query"] == "[redacted] or [redacted]"


@pytest.mark.parametrize("rule", ["redact", "refuse"])
def test_what_no_write_may_hold_is_kept_out_of_traces_and_feedback(api, project, rule):
    rules.set_rules(COMMAND, project, {"card": rule})
    say(api, "Pays by card")
    api.found(f"Charge {CARD}, says al@example.com", {"AND": [ALICE, {"metadata": {"card": CARD}}]})
    storage.flush()
    api.post("/v1/feedback/", {"memory_id": memory("Pays by card").id, "feedback": "NEGATIVE", "feedback_reason": CARD})
    question = Trace.objects.get().question
    assert (question["query"], CARD in str(question)) == ("Charge [redacted], says al@example.com", False)
    assert Feedback.objects.get().reason == "[redacted]"


def test_the_rules_page_turns_a_detector_off_and_on(api, project, sign_in):
    say(api, [ANA, BEA])
    waiting()
    admin, page = sign_in("admin", project), url("review_rules")
    assert admin.post(page, rules.DEFAULTS | {"conflict": "refuse"}).context["form"].errors.keys() == {"conflict"}
    admin.post(page, rules.DEFAULTS | {"conflict": "off"})
    assert waiting() == []
    admin.post(page, rules.DEFAULTS)
    scans.start_due()
    Scan.objects.get().run()
    assert len(waiting()) == 1


def test_a_scan_reads_every_page(any_backend, project, monkeypatch):
    for number in range(5):
        MemoryFactory(tenant=project, memory=f"Card {number} is {CARD}")
    for text in (BLUE, AGAIN):
        MemoryFactory(tenant=project, memory=text, user_id=None, agent_id="bot")
    monkeypatch.setattr(scans, "WINDOW", 2)
    scan(project)
    assert sorted(ReviewItem.objects.values_list("kind", flat=True)) == ["duplicate", *["sensitive"] * 5]


def test_an_import_is_left_to_a_scan(project, run, tmp_path):
    (file := tmp_path / "in.jsonl").write_text(f'{{"memory": "Pays with {CARD}", "user_id": "alice"}}')
    scan(project)
    run("import", project.path, file)
    assert waiting() == []
    scans.start_due()
    Scan.objects.get().run()
    assert waiting() == [("sensitive", f"Pays with {CARD}")]


def test_masking_hides_every_text_and_stops_every_decision(api, project, support):
    say(api, [ANA, BEA, f"Pays with {CARD}", "Lives in Austin"])
    trash.delete_memory(COMMAND, correct(memory("Lives in Austin"), memory="Lives in Boston").handle)
    say(api, "I live in Austin")
    tree.configure(COMMAND, project, {"masking": "on"})
    assert len(waiting()) == 3
    page = support.get(url("review")).text
    assert re.findall(r"\b(?:Bea|4242|Card number|Austin|Boston)\b", page) == []
    decide(support, "dismiss", status=403)

    support.post(url("open_person", directory.get_subject_digest(memory(ANA))), {"reason": "fault", "ticket": "SUP-1"})
    assert "I live in Austin" in support.get(url("review")).text


def test_each_tenant_sees_and_counts_only_its_own(app, other_app, project, sign_in):
    for tenant, text in ((app, ANA), (other_app, BEA), (other_app, "My name is Cleo")):
        MemoryFactory(tenant=tenant, memory=text)
    scans.follow_changes()
    assert [queue.get_page(as_role("support", each)).total.value for each in (project, other_app, app)] == [1, 1, 0]
    outsider = sign_in("support", app)
    assert BEA not in outsider.get(url("review")).text
    decide(outsider, "dismiss", status=404)


def test_bad_input_is_named(api, support):
    say(api, [ANA, BEA])
    assert "kind" in support.get(url("review", kind="odd")).context["message"]
    decide(support, "redact", status=400)
    decide(support, "", status=400)


def test_the_page_costs_the_same_queries_however_long_the_queue_and_caps_its_counts(api, support, monkeypatch):
    def queries():
        waiting()
        with CaptureQueriesContext(connection) as captured:
            assert support.get(url("review")).status_code == 200
        return len(captured)

    say(api, [ANA, BEA])
    queries()
    few = queries()
    for number in range(4):
        say(api, [ANA, BEA, f"Pays with {CARD}"], user_id=f"user-{number}")
    assert queries() == few
    monkeypatch.setattr(queue, "MOST_COUNTED", 4)
    assert "at least 8" in support.get(url("review")).text


def test_an_empty_queue_names_the_changes_that_find_something(api, support, other_app):
    say(api, [ANA, BEA])
    say(api, f"Pays with {CARD}", user_id="bob")
    waiting()

    def offered(**query):
        remedies = support.get(url("review", **query)).context["remedies"]
        assert all(len(support.get(each.url).context["page"].entries) == each.count.value for each in remedies)
        return {each.label: each.count.value for each in remedies}

    alice = directory.get_subject_digest(memory(ANA))
    assert offered(kind="sensitive", person=alice) == {"Show all kinds": 1, "Show everyone's": 1}
    assert offered(at=other_app.path) == {"Look in all tenants": 2}
    assert offered(after="7-1") == {"Go to the first page": 2}
    assert offered() == {}


def test_a_persons_page_leads_to_their_items(api, support):
    say(api, [ANA, BEA])
    say(api, f"Pays with {CARD}", user_id="bob")
    waiting()
    digest = directory.get_subject_digest(memory(ANA))
    assert "To review <span>1</span>" in support.get(url("person", digest)).text
    assert [each.kind for each in support.get(url("review", person=digest)).context["page"].entries] == ["conflict"]


@pytest.mark.parametrize("by_age", [True, False])
def test_pages_run_across_kinds_by_severity_or_by_age(api, monkeypatch, by_age):
    for number in range(3):
        say(api, [ANA, BEA, f"Pays with {CARD}"], user_id=f"user-{number}")
    waiting()
    monkeypatch.setattr(queue, "PAGE_SIZE", 4)
    first = queue.get_page(COMMAND, by_age=by_age)
    last = queue.get_page(COMMAND, by_age=by_age, cursor=first.next_cursor)
    order = ["-pk"] if by_age else ["-kind", "-pk"]  # "sensitive" before "conflict".
    everything = list(ReviewItem.objects.order_by(*order).values_list("pk", flat=True))
    assert ([each.pk for each in first.entries + last.entries], last.next_cursor) == (everything, "")
