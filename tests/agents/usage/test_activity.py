import httpx
import pytest
from django.db import OperationalError
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from memadmin.agents.keys.api_keys import issue_key, revoke_key
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import BackendUsage, DailyRead, Refusal, Usage
from memadmin.agents.usage import activity, daily_reads, monthly_usage
from memadmin.agents.usage.activity import remove_quotations
from memadmin.core.access import COMMAND
from memadmin.core.outbound import ExternalService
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
    assert remove_quotations(message) == "`user_id` has no part (not kept). Try again."


def test_only_the_latest_refusals_are_kept(api):
    key = find_key(api.key)
    for number in range(70):
        activity.count_refusal(key, timezone.now(), route="/", status=400, message=str(number))
        if number == 30:
            activity.flush()
    assert [int(refusal.message) for refusal in kept()] == list(range(70 - activity.REFUSALS_KEPT, 70))


def test_a_revoked_key_that_is_still_sent_shows_as_refused_and_not_as_used(api):
    revoke_key(COMMAND, api.key)
    api.get("/v1/ping/", 401)
    [refusal] = kept()
    assert ("revoked" in refusal.message, refusal.key.last_used_at) == (True, None)


def note_one_of_everything(key):
    now = timezone.now()
    project_id = key.agent.tenant.project.pk
    activity.count_call(key, now)
    activity.count_write(key, now)
    activity.count_read(key, now, [daily_reads.identify_person(project_id, None, "alice")])
    activity.count_refusal(key, now, route="/", status=400, message="No.")
    service = ExternalService("Mem0", "http://mem0.test", (), project_id=project_id)
    activity.count_backend_call(service, httpx.Request("POST", "http://mem0.test/memories"))


@pytest.mark.parametrize(
    ("module", "name", "successes"),
    [(monthly_usage, "add_mem0_calls", 0), (daily_reads, "add_daily_reads", 0), (daily_reads, "add_daily_reads", 1)],
)
def test_counts_survive_a_database_error_and_are_stored_once(project, monkeypatch, module, name, successes):
    keys = [find_key(issue_key(COMMAND, project, agent=agent)) for agent in ("one", "two")]
    store = getattr(module, name)
    remaining = iter(range(successes, -1, -1))

    def store_or_fail(*args):
        if next(remaining):
            return store(*args)
        for key in keys:  # Calls go on arriving during the flush.
            note_one_of_everything(key)
        raise OperationalError("database is locked")

    for key in keys:
        note_one_of_everything(key)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, store_or_fail)
        with pytest.raises(OperationalError):
            activity.flush()
    activity.flush()

    assert [refusal.count for refusal in kept()] == [2, 2]
    assert list(Usage.objects.values_list("calls", "writes", "errors")) == [(4, 4, 4)]
    assert [read.count for read in DailyRead.objects.all()] == [2, 2]
    assert BackendUsage.objects.get().adds == 4


def test_the_buffer_stays_bounded_while_the_database_is_away(project, monkeypatch):
    key = find_key(issue_key(COMMAND, project, agent="bot"))
    now = timezone.now()
    monkeypatch.setattr(activity, "READS_KEPT", 3)

    def note_more_and_fail(counter_key, count):
        number = next(numbers)
        activity.count_read(
            key, now, [daily_reads.identify_person(project.pk, None, name) for name in ("alice", str(number))]
        )
        activity.count_refusal(key, now, route="/", status=400, message=str(number))
        raise OperationalError("database is locked")

    numbers = iter(range(30))
    service = ExternalService("Mem0", "http://mem0.test", (), project_id=project.pk)
    activity.count_backend_call(service, httpx.Request("POST", "http://mem0.test/memories"))
    monkeypatch.setattr(monthly_usage, "add_mem0_calls", note_more_and_fail)
    for _ in range(30):
        with pytest.raises(OperationalError):
            activity.flush()

    counts = activity.buffer.drain().by_key[key.pk]
    assert [len(calls) for calls in counts.days.values()] == [3]
    assert [int(cause.message) for cause in counts.refusals] == list(range(30 - activity.REFUSALS_KEPT, 30))
