"""After Lyon, Turin and Lyon again, the latest home is Lyon."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.insights.review import queue, scans
from tests.agents.extraction.conftest import chat, endpoint  # noqa: F401
from tests.api.caller import Caller
from tests.api.mem0.repeats.steps import ADD, ALICE, LYON, TURIN, newest_first, say, told
from tests.insights.review.steps import decide, memory, waiting
from tests.pages import find, person_url, url


def move_and_return(api):
    return [event for text in (LYON, TURIN, LYON) for event in told(say(api, text))]


def test_lists_and_the_persons_page_have_the_repeat_first(any_backend, api, support):
    assert move_and_return(api) == ["ADD", "ADD", "UPDATE"]
    assert newest_first(api) == find(support) == [LYON, TURIN]
    page = support.get(person_url(memory(LYON))).text
    assert page.index(LYON) < page.index(TURIN)


def test_of_equal_scores_the_latest_comes_first(any_backend, api, support):
    for text in (LYON, TURIN, LYON, TURIN, LYON):
        say(api, text)
        [best] = api.post("/v2/memories/search/", {"query": "Lives", "filters": ALICE, "top_k": 1})
        assert best["memory"] == find(support, q="Lives")[0] == text


def test_context_has_the_repeat_first(any_backend, api):
    move_and_return(api)
    context = api.send("POST", "/agent/v1/context/", {**ALICE, "content": {"text": "Lives"}}).text
    assert context.index(LYON) < context.index(TURIN)


@pytest.mark.parametrize("fields", [{}, {"timestamp": 1743429900}])
def test_one_call_keeps_its_own_order_and_can_be_retried(any_backend, api, fields):
    assert told(say(api, LYON, TURIN, LYON, **fields)) == ["ADD", "ADD", "UPDATE"]
    assert told(say(api, LYON, TURIN, LYON, **fields)) == ["NOOP"] * 3
    assert newest_first(api) == [LYON, TURIN]


def test_a_call_in_another_order_is_no_retry(any_backend, api):
    say(api, LYON, TURIN)
    say(api, TURIN, LYON)
    assert newest_first(api) == [LYON, TURIN]


def test_a_chat_that_is_sent_again_with_one_more_turn_only_adds_that(any_backend, api):
    say(api, LYON, TURIN)
    assert told(say(api, LYON, TURIN, "Has a cat")) == ["NOOP", "NOOP", "ADD"]


def test_what_the_person_said_in_another_run_counts_as_in_between_but_another_persons_words_do_not(api):
    say(api, LYON)
    say(api, TURIN, user_id="bob")
    assert told(say(api, LYON)) == ["NOOP"]
    say(api, TURIN, run_id="r2")
    assert told(say(api, LYON)) == ["UPDATE"]


def test_auto_save_renews(project):
    bot = Caller(project, auto_save=True)
    for text in (LYON, TURIN, LYON):
        bot.post("/agent/v1/messages/", {**ALICE, "content": {"text": text}})
    assert newest_first(bot) == [LYON, TURIN]


def test_the_add_action_renews(api):
    for text in (LYON, TURIN, LYON):
        answer = api.post("/agent/v1/actions/MEM0_ADD_MEMORIES/", {**ALICE, "content": {"text": text}})
    assert [result["event"] for result in answer["data"]["response"]] == ["UPDATE"]
    assert newest_first(api) == [LYON, TURIN]


def test_the_extractors_facts_renew(api, chat):  # noqa: F811
    for text in (LYON, TURIN, LYON):
        chat.draws((text, 1))
        answer = api.post(ADD, {"messages": "I have moved", "async_mode": False, **ALICE})
    assert (told(answer), newest_first(api)) == (["UPDATE"], [LYON, TURIN])


def test_review_calls_the_repeat_newer_and_refuses_a_choice_made_before_it(any_backend, api, support):
    scans.follow_changes()
    say(api, LYON, TURIN)
    assert waiting() == [("conflict", LYON, TURIN)]
    shown = queue.get_page(COMMAND).entries[0].pk

    say(api, LYON)

    assert support.post(url("decide", shown), {"decision": "newer"}).status_code == 409
    assert waiting() == [("conflict", TURIN, LYON)]
    decide(support, "newer")
    assert newest_first(api) == [LYON]


def test_a_dismissed_pair_does_not_come_back_the_other_way_round(api, support):
    scans.follow_changes()
    say(api, LYON, TURIN)
    decide(support, "dismiss")
    say(api, LYON)
    assert waiting() == []


def test_a_pair_that_mem0_has_since_settled_leaves_the_queue(api, project, platform, connect):
    connect(project, platform)
    scans.follow_changes()
    lyon, turin = (result["id"] for result in say(api, LYON, TURIN)["results"])
    assert waiting() == [("conflict", LYON, TURIN)]
    platform.rows[lyon].update(lifecycle_state="superseded", replaced_by=turin)
    assert waiting() == []
