"""The extractor suits its request to the endpoint, and reads only a reply that is whole."""

import pytest

from memadmin.agents.extraction import configuration
from memadmin.core.access import COMMAND
from memadmin.core.errors import Unavailable

DRAFT = '{"facts": ["Has asthma"]}'


@pytest.fixture
def draw(endpoint, project):
    wanted = configuration.ExtractorSettings(endpoint.base_url, "small")
    return lambda: [fact.text for fact in configuration.try_extractor(COMMAND, project, wanted, "Hi")]


def test_a_reasoning_model_keeps_the_schema_and_gets_room_to_think(endpoint, draw):
    endpoint.reasons, endpoint.thinking_tokens = True, 10_000
    assert draw() == ["Said: Hi"]
    sent = endpoint.requests[-1].body
    assert (sent["response_format"]["type"], sent["max_completion_tokens"]) == ("json_schema", 32_768)


@pytest.mark.parametrize(("formats", "asked"), [({"json_object"}, {"type": "json_object"}), (set(), None)])
def test_an_endpoint_without_schemas_is_asked_for_what_it_has(endpoint, draw, formats, asked):
    endpoint.formats = formats
    assert draw() == ["Said: Hi"]
    assert (endpoint.requests[-1].body.get("response_format"), endpoint.requests[-1].body["temperature"]) == (asked, 0)


def test_a_schema_that_is_refused_with_a_500_is_no_outage(endpoint, draw):
    endpoint.formats, endpoint.refusal_status = {"json_object"}, 500
    assert draw() == ["Said: Hi"]


@pytest.mark.parametrize("status", [400, 500])
def test_a_model_with_no_system_role_gets_its_task_with_the_messages(endpoint, draw, status):
    endpoint.roles, endpoint.refusal_status = {"user"}, status
    assert draw() == ["Said: Hi"]
    sent = endpoint.requests[-1].body
    assert "long-term memory" in sent["messages"][0]["content"]
    assert sent["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Could not finish the message because max_tokens or model output limit was reached."},
        {"code": "json_validate_failed", "failed_generation": "max completion tokens reached before generating"},
    ],
    ids=["openai", "groq"],
)
def test_a_budget_that_runs_out_with_a_400_is_raised(endpoint, draw, error):
    endpoint.fail(400, body={"error": error})
    assert draw() == ["Said: Hi"]
    assert [request.body["max_tokens"] for request in endpoint.requests] == [4_096, 32_768]


def test_a_context_that_is_too_small_is_named(endpoint, draw):
    endpoint.fail(400, times=3, body={"error": {"message": "the request exceeds the available context size"}})
    with pytest.raises(Unavailable, match="larger context"):
        draw()


@pytest.mark.parametrize("status", [400, 413])
def test_a_budget_that_is_too_large_is_left_to_the_endpoint(endpoint, draw, status):
    endpoint.most_tokens, endpoint.refusal_status = 1_000, status
    assert draw() == ["Said: Hi"]
    assert sorted(endpoint.requests[-1].body) == ["messages", "model", "response_format", "temperature"]


def test_a_reply_that_was_cut_off_is_not_read(endpoint, draw):
    endpoint.replies.append(DRAFT + " But wait." * 2_000)
    assert draw() == ["Said: Hi"]


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"message": {"content": DRAFT}, "finish_reason": "length"}, "cut off"),
        ({"message": {"content": DRAFT}, "finish_reason": "content_filter"}, "declined"),
        ({"message": {"content": DRAFT}, "finish_reason": "refusal"}, "declined"),
        ({"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}, "declined"),
        ({"message": {"content": "", "reasoning_content": DRAFT}, "finish_reason": "stop"}, "list of facts"),
    ],
)
def test_a_model_that_never_finishes_an_answer_is_a_failure(endpoint, draw, choice, cause):
    endpoint.replies += [choice] * 2
    with pytest.raises(Unavailable, match=cause):
        draw()


def test_thinking_in_a_part_of_its_own_is_passed_over(endpoint, draw):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}
    endpoint.replies.append([thinking, {"type": "text", "text": '{"facts": ["Is vegan"]}'}])
    assert draw() == ["Is vegan"]
