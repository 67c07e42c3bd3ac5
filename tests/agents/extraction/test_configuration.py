import pytest

from memadmin.agents.extraction.models import Extractor, SourceMessage
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.pages import url

PROJECT = "/api/v1/orgs/organizations/acme/projects/bot/"


@pytest.fixture
def submit(sign_in, project, endpoint):
    admin = sign_in("admin", project)

    def submit(**fields):
        return admin.post(url("extractor"), {"url": endpoint.base_url, "model": "small", **fields}, follow=True).text

    return submit


def test_a_test_shows_the_facts_and_stores_nothing(submit):
    assert "Said: &lt;i&gt;Hi" in submit(test="", sample="<i>Hi")
    assert Extractor.objects.count() == SourceMessage.objects.count() == 0


def test_saving_is_audited_and_the_key_is_never_shown_or_stored_in_clear(submit):
    assert "sk-secret" not in submit(key="sk-secret") + submit(key="sk-secret", test="")
    assert "sk-secret" not in str(Extractor.objects.values().get())
    assert Event.objects.get(action="extractor.saved").details == {"fields": ["url", "model", "encrypted_key"]}


def test_a_stored_key_is_kept_for_its_url_and_never_sent_to_another(submit, chat):
    submit(model="larger")
    submit(url=f"{chat.url}/elsewhere")
    assert [sent.headers["Authorization"] for sent in chat.requests] == ["Bearer sk-secret", None]


def test_an_endpoint_that_does_not_work_is_not_saved(submit, endpoint):
    assert "usually ends in /v1" in submit(url=endpoint.url)
    assert "Model is blank" in submit(model="")
    assert not Extractor.objects.exists()


def test_a_private_address_needs_the_operators_leave(submit, endpoint, settings):
    settings.PRIVATE_HOSTS = []
    assert "MEMADMIN_PRIVATE_HOSTS" in submit()
    assert endpoint.requests == []


def test_a_blank_url_turns_it_off_and_drops_the_key(submit, chat):
    assert "It is off" in submit(url="", instructions="Keep diets.")
    assert Extractor.objects.values_list("encrypted_key", "instructions").get() == ("", "Keep diets.")


def test_mem0s_project_routes_read_and_set_the_instructions(api, chat):
    assert api.get(f"{PROJECT}?fields=custom_instructions") == {"custom_instructions": "Keep diets."}
    api.call("PATCH", PROJECT, {"custom_instructions": "Keep trips."})
    api.add("Hi", user_id="alice", async_mode=False)
    assert chat.requests[0].body["messages"][0]["content"].endswith("Keep trips.")


def test_a_setting_that_memadmin_lacks_is_refused_by_name(api):
    body = {"custom_instructions": "Keep trips.", "memory_depth": "deep"}
    assert "memory_depth" in api.call("PATCH", PROJECT, body, 400)["detail"]
    assert api.get(PROJECT)["custom_instructions"] is None


def test_only_the_projects_own_writing_key_sets_them(project, other_project):
    for caller in (Caller(project, read_only=True), Caller(other_project)):
        caller.call("PATCH", PROJECT, {"custom_instructions": "Keep all."}, 403)


def test_a_project_at_mem0_is_told_to_set_them_there(api, project, connect, platform):
    connect(project, platform)
    assert api.call("PATCH", PROJECT, {"custom_instructions": "Keep all."}, 409)["code"] == "at_mem0"
