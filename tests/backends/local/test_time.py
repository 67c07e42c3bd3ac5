"""What is true now comes first, unless the query asks about another time."""

import pytest
import time_machine

from memadmin.backends.contract import RELEVANT_SCORE
from tests.backends.memories import found, make, put

DIARY = {"2025-04-20": "Painted the fence", "2025-05-03": "Went hiking with Ben", "2025-06-10": "Baked a cake"}
BACKGROUND = ["Plays the cello", "Has a cat called Miso", "Is allergic to peanuts", "Prefers window seats"]


@pytest.fixture(params=["words", "model"])
def diary(request, store):
    if request.param == "model":
        request.getfixturevalue("model")
    put(store, *(make(text, created_at=f"{day}T12:00:00Z") for day, text in DIARY.items()))


def put_in_turn(store, *texts):
    put(store, *(make(text, created_at=f"2025-01-{day:02}T12:00:00Z") for day, text in enumerate(texts, 1)))


@pytest.mark.parametrize(
    ("query", "options", "day"),
    [
        ("What did I do yesterday?", {}, "2025-06-10"),
        ("What did I do yesterday?", {"reference_date": "2025-04-21"}, "2025-04-20"),
        ("What did I do on 3 May 2025?", {}, "2025-05-03"),
        ("What happened last month?", {}, "2025-05-03"),
    ],
)
def test_a_question_about_a_time_finds_only_that_times_memories_relevant(diary, store, query, options, day):
    with time_machine.travel("2025-06-11T09:00:00Z"):
        assert found(store, query, options=options, threshold=RELEVANT_SCORE) == [DIARY[day]]


def test_a_memory_that_names_the_day_is_of_that_day(diary, store):
    put(store, make("Ran a marathon on 9 March 2025", created_at="2025-06-01T12:00:00Z"))
    assert found(store, "What did I do on March 9, 2025?")[0] == "Ran a marathon on 9 March 2025"


def test_the_subject_still_counts_beside_the_time(diary, store):
    put(store, make("Cooked lentil soup", created_at="2025-05-03T13:00:00Z"))
    assert found(store, "Who did I go hiking with on 3 May 2025?")[0] == DIARY["2025-05-03"]


@pytest.mark.parametrize(
    ("older", "newer", "query"),
    [
        ("Lives in Austin", "Lives in Denver", "Where does she live?"),
        ("Works as a nurse", "Started a new job as a teacher", "What is her job?"),
        ("Drives a Honda Civic", "Bought a Tesla", "What car does she drive?"),
    ],
)
def test_of_two_hits_on_one_subject_the_newer_comes_first(model, store, older, newer, query):
    put_in_turn(store, older, newer, *BACKGROUND)
    assert found(store, query)[:2] == [newer, older]


@pytest.mark.parametrize("newer", ["Her sister moved to Denver", "Would love to move to Denver"])
def test_a_wish_or_someone_elses_news_does_not_come_first(model, store, newer):
    put_in_turn(store, "Lives in Austin", newer, *BACKGROUND)
    assert found(store, "Where does she live?")[0] == "Lives in Austin"


def test_a_question_about_the_past_lifts_nothing(model, store):
    put_in_turn(store, "Works as a nurse", "Started a new job as a teacher", *BACKGROUND)
    assert found(store, "Did she work as a nurse before?")[0] == "Works as a nurse"


def test_what_staff_type_matches_by_words_and_not_by_time(store):
    with time_machine.travel("2025-03-14T12:00:00Z"):
        put(store, "Likes tea", "Watches the Today show")
        assert found(store, "today", typing=True, threshold=RELEVANT_SCORE) == ["Watches the Today show"]
