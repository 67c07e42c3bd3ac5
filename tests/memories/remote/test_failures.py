import pytest

from memadmin.people.models import person_digest
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.live import wait_for
from tests.pages import htmx, listed, person_url, url


@pytest.mark.parametrize(("status", "words"), [(401, "refused the stored key"), (429, "quota"), (500, "outage")])
def test_each_failure_has_its_own_message_and_no_page_looks_empty(support, project, mem0, austin, status, words):
    support.get(url("memories"))
    mem0.fail(status, times=ALWAYS)
    for address, target in [
        (url("memories"), None),
        (url("memories", q="Austin"), "workspace"),
        (url("memories", open=austin), "detail"),
        (url("memory", austin), None),
        (url("people"), None),
        (url("people", q="nobody"), "workspace"),
        (url("person", person_digest(project.pk, "web", "alice")), None),
    ]:
        text = support.get(address, headers=htmx(target) if target else {}).text
        assert words in text, address
        assert not any(sign in text for sign in ('class="empty"', ">0<", "no such memory")), address
    assert words in support.post(url("draft_batch"), {"kind": "delete", "all": "on"}).text


def test_a_failure_in_the_middle_of_paging_is_not_the_end_of_the_list(support, project, platform, connect):
    connect(project, platform)
    platform.page_cap = 2
    for n in range(5):
        platform.seed(f"Fact {n}")
    platform.fail(500, path=platform.LISTING, after=1, times=ALWAYS)
    assert "outage" in support.get(url("memories")).text


def test_a_memory_shows_even_if_its_history_cannot_be_read(support, mem0, austin):
    mem0.fail(500, path="history")
    before, _, after = support.get(url("memory", austin)).text.partition("History at Mem0")
    assert ("Lives in Austin" in before, "outage" in after) == (True, True)


def test_a_backend_that_timed_out_is_not_waited_for_beside_others(sign_in, mem0, other_project, settings):
    local, operator = MemoryFactory(tenant=other_project, memory="Local"), sign_in()
    settings.OUTBOUND_SECONDS = 0.2
    mem0.delay(30, times=ALWAYS)
    for _ in range(2):
        response = operator.get(url("memories"))
        assert listed(response) == ["Local"]
        assert ("took too long" in response.text, "at least 1" in response.text) == (True, True)
    for address in (url("memories", at=other_project.path), person_url(local)):
        assert "took too long" not in operator.get(address).text
    wait_for(lambda: mem0.requests, "the fake to note the call that timed out")
    assert len(mem0.requests) == 1
