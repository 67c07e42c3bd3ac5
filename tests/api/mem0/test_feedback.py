import pytest

from memadmin.memories.models import Feedback
from memadmin.trail.models import Event


@pytest.fixture
def rate(api):
    memory_id = api.add("Likes tea", user_id="alice")
    return lambda status=200, **body: api.post("/v1/feedback/", {"memory_id": memory_id} | body, status)


def test_the_latest_feedback_is_kept_and_audited(rate):
    rate(feedback="POSITIVE")
    answer = rate(feedback="very_negative", feedback_reason="Outdated")
    assert (answer["feedback"], answer["feedback_reason"]) == ("VERY_NEGATIVE", "Outdated")
    assert list(Feedback.objects.values_list("rating", "reason")) == [("VERY_NEGATIVE", "Outdated")]
    assert Event.objects.filter(action="memory.rated").count() == 2


def test_a_null_withdraws_feedback(rate):
    rate(feedback="NEGATIVE")
    assert rate(feedback=None, feedback_reason=None)["feedback"] is None
    assert not Feedback.objects.exists()


def test_bad_feedback_is_refused(rate):
    assert "POSITIVE" in rate(400, feedback="MEH")["detail"]
    rate(404, memory_id="unknown", feedback="POSITIVE")
    assert not Feedback.objects.exists()
