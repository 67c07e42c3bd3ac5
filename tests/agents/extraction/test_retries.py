"""An add waits for a busy endpoint, and under instructions it fails rather than store raw text."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.extraction import backlog, configuration, endpoint, jobs, sources
from memadmin.agents.extraction.models import Extraction
from memadmin.agents.keys.api_keys import revoke_key
from memadmin.core.access import COMMAND
from memadmin.people.models import Person
from memadmin.trail.models import Event
from tests.agents.extraction.test_jobs import add, add_now, event, kept, work
from tests.api.caller import texts
from tests.factories import MemoryFactory
from tests.fakes.chat import BUSY
from tests.fakes.service import ALWAYS
from tests.pages import url
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import stop_remembering
from tests.privacy.retention.test_rules import apply
from tests.site.backup.steps import delete_for_good

SAID = "I have asthma"


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(timezone.now()) as traveller:
        yield traveller


@pytest.fixture
def failed(api, chat):
    chat.fail(401)
    added = add(api, SAID)
    work()
    chat.requests.clear()
    return added


def wait_out(clock, api, added):
    work()
    for pause in jobs.PAUSES:
        assert (event(api, added)["status"], api.everything()) == ("PENDING", [])
        clock.shift(pause)
        work()
    return event(api, added)


@pytest.mark.parametrize("service", BUSY)
def test_a_busy_endpoint_is_tried_again_after_a_pause(api, chat, project, clock, service):
    chat.busy(service)
    added = add_now(api, SAID)
    work()
    assert (added["status"], len(chat.requests), api.everything()) == ("PENDING", 1, [])
    assert backlog.count_backlog(COMMAND, project) == backlog.Backlog(waiting=1, failed=0)
    clock.shift(jobs.PAUSES[0])
    work()
    done = event(api, added)
    assert (done["status"], done["error"], texts(done["results"])) == ("SUCCEEDED", None, [f"Said: {SAID}"])


def test_the_endpoints_own_pause_is_followed(api, chat, clock):
    chat.busy("azure", retry_after=300)
    added = add_now(api, SAID)
    for status in ("PENDING", "SUCCEEDED"):
        clock.shift(timedelta(seconds=200))
        work()
        assert event(api, added)["status"] == status


def test_under_instructions_a_long_outage_fails_the_event(api, chat, clock):
    chat.busy("anthropic", times=ALWAYS)
    ended = wait_out(clock, api, add(api, SAID))
    assert (ended["status"], api.everything()) == ("FAILED", [])
    assert "529" in ended["error"]


def test_with_no_instructions_a_long_outage_stores_the_messages_and_says_so(api, chat, project, clock):
    configuration.save_instructions(COMMAND, project, "")
    chat.stop()
    ended = wait_out(clock, api, add(api, SAID))
    assert (ended["status"], api.everything()) == ("SUCCEEDED", [SAID])
    assert "cannot be reached" in ended["error"]


@pytest.mark.parametrize(("before", "after"), [("No health.", ""), ("", "No health.")])
def test_instructions_at_either_time_keep_raw_text_out_when_it_is_turned_off(api, chat, project, before, after):
    configuration.save_instructions(COMMAND, project, before)
    added = add(api, SAID)
    configuration.save_extractor(COMMAND, project, configuration.ExtractorSettings(instructions=after))
    work()
    assert (event(api, added)["status"], api.everything()) == ("FAILED", [])


@pytest.mark.parametrize("path", ["/v1/memories/", "/v3/memories/add/"])
def test_a_caller_who_waits_is_told_of_the_failure(api, chat, path):
    chat.replies += ["Sorry."] * 2
    answer = api.post(path, {"messages": SAID, "user_id": "alice", "async_mode": False}, 502)
    assert (answer["code"], api.everything()) == ("extractor_failed", [])


def test_an_admin_retries_a_failed_add_days_later(api, failed, project, sign_in, clock):
    clock.shift(timedelta(days=3))
    sources.prune_messages()
    admin = sign_in("admin", project)
    assert "Retry 1 add" in admin.get(url("extractor")).text
    for count in (1, 0):
        assert f"Adds queued again: {count}." in admin.post(url("extractor"), {"retry": ""}, follow=True).text
    assert event(api, failed)["status"] == "PENDING"
    work()
    done = event(api, failed)
    assert (done["status"], done["error"], api.everything()) == ("SUCCEEDED", None, [f"Said: {SAID}"])
    assert Event.objects.get(action="extractor.retried").details == {"count": 1}


def test_only_its_own_projects_admin_retries_it(failed, support, sign_in, other_project, chat):
    configuration.save_extractor(COMMAND, other_project, configuration.ExtractorSettings(chat.base_url, "small"))
    assert support.post(url("extractor"), {"retry": ""}).status_code == 403
    sign_in("admin", other_project).post(url("extractor"), {"retry": ""})
    assert Extraction.objects.get().state == "failed"


def test_a_failed_adds_messages_go_with_its_event(failed, project, clock):
    clock.shift(events.LIFETIME)
    sources.prune_messages()
    assert (kept(), backlog.retry_failed(COMMAND, project)) == ([], 0)


def test_a_revoked_keys_add_cannot_be_retried(api, failed, project):
    revoke_key(COMMAND, api.key)
    assert backlog.retry_failed(COMMAND, project) == 0


def test_a_retry_sends_nothing_of_someone_who_has_since_asked_not_to_be_remembered(api, failed, chat, project, clock):
    MemoryFactory(tenant=project)
    stop_remembering([Person.objects.get()])
    clock.shift(timedelta(hours=1))
    backlog.retry_failed(COMMAND, project)
    work()
    assert (event(api, failed)["status"], chat.requests, backlog.count_backlog(COMMAND, project).failed) == (
        "FAILED",
        [],
        0,
    )


def test_a_delete_all_stops_only_that_persons_waiting_and_failed_adds(api, app_api, failed, chat, project, clock):
    chat.busy("openai", times=2)
    waiting, bobs = add_now(api, "I have gout", metadata={"a": 1}), add_now(app_api, "Hi", user_id="bob")
    api.call("DELETE", "/v1/memories/?user_id=alice")
    assert backlog.retry_failed(COMMAND, project) == 0
    clock.shift(jobs.PAUSES[0])
    work()
    assert [event(api, added)["status"] for added in (failed, waiting, bobs)] == ["FAILED", "FAILED", "SUCCEEDED"]
    assert api.everything() == ["Said: Hi"]


def test_a_delete_all_while_the_model_thinks_keeps_its_facts_out(api, chat, monkeypatch):
    added, ask = add(api, SAID), endpoint.extract_facts

    def delete_and_ask(*args):
        api.call("DELETE", "/v1/memories/?user_id=alice")
        return ask(*args)

    monkeypatch.setattr(endpoint, "extract_facts", delete_and_ask)
    work()
    assert (event(api, added)["status"], api.everything()) == ("FAILED", [])


def test_a_retention_rule_stops_a_failed_add_only_once_it_is_old_enough(failed, project, clock):
    clock.shift(timedelta(days=2))
    for age_days, retryable in ((3, 1), (1, 0)):
        apply(project, age_days=age_days)
        assert backlog.count_backlog(COMMAND, project).failed == retryable


@pytest.mark.django_db(transaction=True)
def test_an_erasure_leaves_nothing_to_retry_even_of_someone_with_no_memory(failed, project):
    start(project).run()
    assert (kept(), backlog.retry_failed(COMMAND, project)) == ([], 0)


def test_a_person_stays_listed_for_as_long_as_their_failed_add_is_kept(failed, project, clock):
    delete_for_good(MemoryFactory(tenant=project))
    assert Person.objects.get().user_id == "alice"
    clock.shift(events.LIFETIME)
    sources.prune_messages()
    assert not Person.objects.exists()
