"""An operator chooses the models, and search goes on throughout."""

import pytest

from memadmin.api.errors import NOTICE_HEADER
from memadmin.backends.inference import catalogue, choices, downloads, model_files, registry
from memadmin.backends.local.models import SearchSettings
from memadmin.core.access import COMMAND
from memadmin.memories.maintenance import fill_vectors
from memadmin.site.search_settings import configuration
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.conftest import require_model
from tests.factories import MemoryFactory
from tests.fakes.embeddings import FakeEmbeddings
from tests.migrations import run_data_migration
from tests.pages import url

PEANUTS = "I'm allergic to peanuts."
FACTS = [PEANUTS, "Lives in Austin", "Plays the cello"]
ALICE = {"user_id": "alice"}


@pytest.fixture(autouse=True)
def _unpinned(settings):
    settings.EMBEDDING_MODEL = None
    yield
    registry.unload_models()


@pytest.fixture
def api(project):
    return Caller(project)


@pytest.fixture
def english(model, settings, project):
    """An installation that has kept the English model."""
    settings.EMBEDDING_MODEL = None
    configuration.switch_to_model(COMMAND, catalogue.ENGLISH)
    for text in FACTS:
        MemoryFactory(tenant=project, memory=text)


@pytest.fixture
def endpoint(english, short_pauses):
    with FakeEmbeddings() as fake:
        yield fake


def use(client, fake, **fields):
    return client.post(url("search_settings"), {"url": fake.base_url, "model": "small", "key": fake.key} | fields)


def relevant(api, query="dietary restrictions"):
    return api.found(query, ALICE, threshold=0.3)


def names():
    return [source.name for source in choices.read_choice().sources]


def test_a_new_installation_gets_the_multilingual_model_and_one_in_use_keeps_its_own(db, request):
    run_data_migration("site", "0008_keep_english_model", "keep_model")
    assert names() == [catalogue.MULTILINGUAL]
    request.getfixturevalue("app")
    run_data_migration("site", "0008_keep_english_model", "keep_model")
    assert names() == [catalogue.ENGLISH]


def test_only_an_operator_sees_or_changes_them(sign_in, project):
    admin = sign_in("admin", project.parent)
    assert url("search_settings") not in admin.get(url("review_rules")).text
    assert admin.post(url("search_settings"), {"use": "english"}).status_code == 403
    assert not SearchSettings.objects.exists()


def test_the_environment_decides_if_it_names_a_model(settings, sign_in):
    settings.EMBEDDING_MODEL = ""
    assert sign_in().post(url("search_settings"), {"use": "english"}).status_code == 409


def test_the_page_shows_a_downloads_progress_and_search_goes_by_words(api, sign_in, monkeypatch):
    monkeypatch.setattr(model_files, "find_files", lambda name: None)
    monkeypatch.setattr(downloads, "read_progress", lambda name: downloads.DownloadProgress(120, 480))
    api.add(PEANUTS, **ALICE)
    assert "Downloaded 25%" in sign_in().get(url("search_settings")).text
    assert relevant(api, "peanuts") == [PEANUTS]


def test_search_by_meaning_goes_on_at_every_step_of_a_switch(english, api, sign_in):
    require_model(catalogue.MULTILINGUAL)
    operator = sign_in()
    operator.post(url("search_settings"), {"use": "multilingual"})
    for done in range(len(FACTS)):
        assert f"It has read {done} of 3." in operator.get(url("search_settings")).text
        assert (relevant(api), relevant(api, "musical instrument")) == ([PEANUTS], ["Plays the cello"])
        assert fill_vectors(limit=1) == 1
    assert (fill_vectors(), names()) == (0, [catalogue.MULTILINGUAL])
    assert relevant(api, "У неё есть аллергия?") == [PEANUTS]


def test_an_endpoint_takes_over_and_its_scores_mean_the_same(endpoint, api, sign_in):
    operator = sign_in()
    assert use(operator, endpoint).status_code == 302
    assert (fill_vectors(), fill_vectors(), names()) == (3, 0, ["small"])
    assert (relevant(api), relevant(api, "quarterly tax filing deadline")) == ([PEANUTS], [])
    stored = [*SearchSettings.objects.values(), *Event.objects.values("details")]
    assert endpoint.key not in str(stored) + operator.get(url("search_settings")).text


def test_an_endpoint_that_does_not_work_is_not_chosen(endpoint, sign_in):
    assert "key" in str(use(sign_in(), endpoint, key="wrong").context["form"].non_field_errors())
    endpoint.fail(200, body={"data": []})
    assert use(sign_in(), endpoint).context["form"].errors
    assert names() == [catalogue.ENGLISH]


def test_the_stored_key_goes_to_no_other_url(endpoint, sign_in):
    use(sign_in(), endpoint)
    with FakeEmbeddings() as other:
        use(sign_in(), other, key="")
    assert {request.headers["Authorization"] for request in other.requests} == {None}


def test_while_the_endpoint_is_down_writes_are_kept_and_get_their_vectors_later(endpoint, api, sign_in, monkeypatch):
    use(sign_in(), endpoint)
    while fill_vectors():
        pass
    endpoint.fail(503, times=99)
    api.add("Has a golden retriever", **ALICE)
    assert (relevant(api, "retriever"), relevant(api, "pets")) == (["Has a golden retriever"], [])
    assert "Failing" in sign_in().get(url("search_settings")).text
    endpoint.mend()
    monkeypatch.setattr(registry, "REST_SECONDS", 0)
    assert (fill_vectors(), relevant(api, "pets")) == (1, ["Has a golden retriever"])


def test_rerank_is_reported_until_an_operator_turns_it_on(english, api, project, sign_in):
    require_model(catalogue.RERANKER)
    for text in ("Ben gave Ann a lift", "Ben got a lift from Ann, who gave it gladly"):
        MemoryFactory(tenant=project, memory=text)

    def search(**options):
        body = {"query": "¿Qué instrumento toca?", "filters": ALICE, **options}
        response = api.send("POST", "/v2/memories/search/", body)
        scores = [hit["score"] for hit in response.json()]
        assert scores == sorted(scores, reverse=True)
        return [hit["memory"] for hit in response.json()], NOTICE_HEADER in response

    plain, _ = search()
    assert search(rerank=True) == (plain, True)
    sign_in().post(url("search_settings"), {"reranks": "on"})
    assert catalogue.RERANKER in choices.list_local_models()
    reranked, is_reported = search(rerank=True)
    assert (reranked[0], is_reported, search()) == ("Plays the cello", False, (plain, False))
    assert reranked != plain


def test_a_text_that_the_endpoint_refuses_stops_no_other(endpoint, api, other_project, sign_in):
    MemoryFactory(tenant=other_project, memory=endpoint.refused)
    use(sign_in(), endpoint)
    assert (fill_vectors(), fill_vectors()) == (4, 0)
    assert (relevant(api, endpoint.refused), relevant(api)) == ([], [PEANUTS])
