import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from memadmin.agents.keys.api_keys import find_key, revoke_key
from memadmin.agents.models import Refusal
from memadmin.agents.usage import activity
from memadmin.agents.usage.error_messages import impersonal
from memadmin.core.access import COMMAND
from tests.trail.database import tables_with

SEARCH = "/v2/memories/search/"


def kept():
    activity.flush()
    return list(Refusal.objects.order_by("at"))


def test_the_same_refusal_is_counted_with_its_cause(api):
    for _ in range(2):
        said = api.post(SEARCH, {"query": "tea", "project_id": "elsewhere"}, 403)["detail"]
        [refusal] = kept()
    assert (refusal.route, refusal.status, refusal.message, refusal.count) == (SEARCH, 403, said, 2)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", SEARCH, {"query": "quokka", "filters": {"quokka": "quokka"}}),
        ("POST", SEARCH, {"query": "x", "filters": {"user_id": "quokka", "metadata": {"quokka": {"no": 1}, "a": []}}}),
        ("POST", SEARCH, b'{"quokka": 1, "quokka": 2}'),
        ("DELETE", "/v2/entities/agent/quokka/", None),
        ("GET", "/v1/memories/quokka/", None),
        ("GET", "/v1/quokka/", None),
    ],
)
def test_a_refusal_keeps_nothing_that_the_caller_sent(api, method, path, body):
    assert api.send(method, path, body).status_code >= 400
    assert len(kept()) == 1
    assert tables_with("quokka") == set()


@given(st.text('`“”". ab'), st.text('`“”". ab'), st.sampled_from(["``", "“”", '""']))
def test_an_unknown_quotation_is_left_out_whatever_marks_it_holds(before, after, marks):
    message = f"`user_id` has no part {marks[0]}x{before}quokka{after}{marks[1]}. Try again."
    assert impersonal(message) == "`user_id` has no part (not kept). Try again."


def test_only_the_latest_refusals_are_kept(api):
    key = find_key(api.key)
    for number in range(70):
        activity.note_refusal(key, timezone.now(), route="/", status=400, message=str(number))
        if number == 30:
            activity.flush()
    assert [int(refusal.message) for refusal in kept()] == list(range(70 - activity.REFUSALS_KEPT, 70))


def test_a_revoked_key_that_is_still_sent_shows_as_refused_and_not_as_used(api):
    revoke_key(COMMAND, api.key)
    api.get("/v1/ping/", 401)
    [refusal] = kept()
    assert ("revoked" in refusal.message, refusal.key.last_used_at) == (True, None)
