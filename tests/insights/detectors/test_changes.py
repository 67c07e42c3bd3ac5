import random

import pytest

from memadmin.insights.detectors.changes import Evidence, Reading, weigh_change


def weigh(older, newer, **options):
    reading = Reading(newer)
    evidence = weigh_change(Reading(older), reading, **options)
    if evidence is Evidence.CLEAR:  # An add looks only at what its hints find.
        assert reading.tells_of_change
        assert any(hint.casefold() in older.casefold() for hint in reading.list_hints())
    return evidence


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Lives in Austin", "Moved to Denver"),
        ("I live in Austin.", "Hi! I just moved to Denver last month."),
        ("Maya: I live in Austin", "Maya: I now live in Denver"),
        ("Her sister lives in Austin", "Her sister moved to Denver"),
        ("Works at Acme", "Left Acme for Globex"),
        ("Is on the Basic plan", "Upgraded to the Pro plan"),
        ("Is vegetarian", "Is no longer vegetarian"),
        ("Is 34 years old", "Is 35 years old"),
        ("Her email is ann@example.com", "Changed her email to ann@example.org"),
        ("She lives in Austin, Texas", "She moved to Denver"),
        ("Has an iPhone 12", "Upgraded to an iPhone 16 Pro"),
        ("Uses Slack", "Switched from Slack to Teams"),
        ("Ich wohne in Köln", "Ich bin nach Hamburg gezogen"),
        ("Vivo en Madrid", "Me mudé a Sevilla"),
        ("Я живу в Москве", "Я переехал в Казань"),
        ("東京に住んでいます", "大阪に引っ越しました"),
        ("我住在北京", "我搬到了上海"),
    ],
)
def test_a_plain_change_is_clear(older, newer):
    assert weigh(older, newer) is Evidence.CLEAR


@pytest.mark.parametrize(
    "newer",
    [
        "Her sister moved to Denver",
        "Ben moved to Denver",
        "Wants to move to Denver",
        "Wishes she had moved to Denver",
        "Has not moved to Denver",
        "Almost moved to Denver",
        "Moved to Denver for the summer",
        "Is visiting Denver",
        "Moved to Denver?",
        "I moved to Denver. Just kidding",
        "Moved to Denver as a child",
        "Moved to Austin, Texas",
        "Moved to Android",
        "The meeting moved to Tuesday",
        "Also lives in Denver now",
    ],
)
def test_a_home_outlasts_what_is_no_move_of_theirs(newer):
    assert weigh("Lives in Austin", newer) is Evidence.NONE


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Is allergic to peanuts", "Is now allergic to shellfish"),
        ("Has a dog called Rex", "Adopted a dog called Bo"),
        ("Speaks German", "Now speaks Spanish"),
        ("Likes tea", "No longer likes green tea"),
        ("The car is a Fiat", "The car is now silver"),
        ("I have a milk allergy", "I switched to oat milk"),
        ("I have a Samsung TV", "I switched to a Samsung phone"),
        ("Я живу в Москве", "Я переехал в Москву"),
        ("Works as a nurse", "Her job is now stressful"),
        ("Lives in Austin", "Her home is now empty"),
    ],
)
def test_compatible_facts_are_no_evidence(older, newer):
    assert weigh(older, newer) is Evidence.NONE


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Lives in Austin", "Lives in Denver"),
        ("Works at Acme", "Works at Globex"),
        ("Has car insurance", "Sold the car"),
        ("I live in Austin", "She moved to Denver"),
        ("Lives in Austin", "They moved to Denver"),
        ("I weigh 80 kg", "It weighs 3 kg"),
        ("I am vegetarian", "He is no longer vegetarian"),
        ("I live in Berlin", "I moved to Germany last year"),
        ("Lives in Austin", "Moved to Denver next month"),
        ("Lives in Austin, Nurse", "Moved to Denver"),
        ("Lives in Austin with a guide dog", "Moved to Denver"),
        ("Lives in Austin and has a dog", "Moved to Denver"),
        ("Lives in Austin", "Moved from Paris to Denver"),
        ("Lives in Austin", "Moved to Denver in 2015"),
    ],
)
def test_the_doubtful_is_not_clear(older, newer):
    assert weigh(older, newer, older_year=2025) is Evidence.DOUBTFUL


def test_no_text_outdates_itself_or_breaks_the_reading():
    pieces = [
        "I",
        "lives",
        "in",
        "moved",
        "to",
        "Austin",
        "Denver",
        "now",
        "no",
        "longer",
        "is",
        "the",
        "my",
        "new",
        ",",
        ".",
        "and",
        "35",
        "years",
        "old",
        "搬到",
        "\n",
        "?",
        "'",
        "sold",
    ]
    chance = random.Random(1)
    for _ in range(400):
        text = " ".join(chance.choices(pieces, k=chance.randrange(9)))
        assert weigh_change(Reading(text), Reading(text)) is not Evidence.CLEAR, text
