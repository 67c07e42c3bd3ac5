from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.periods import find_period

NOW = datetime(2025, 6, 11, 15, tzinfo=UTC)  # A Wednesday.


def days(text, now=NOW):
    period = find_period(text, now)
    return period and f"{period.start:%F} {period.end - timedelta(days=1):%F}"


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("2025-06-10 2025-06-10", ["What did I do yesterday?", "last night", "gestern", "ayer", "вчера", "昨日は?"]),
        ("2025-06-09 2025-06-09", ["the day before yesterday", "2 days ago", "last Monday", "vor 2 Tagen", "前天"]),
        ("2025-06-07 2025-06-08", ["last weekend"]),
        ("2025-06-02 2025-06-08", ["last week", "a week ago", "letzte Woche", "la semana pasada", "先週"]),
        ("2025-06-04 2025-06-11", ["in the past week", "the last 7 days"]),
        ("2025-05-03 2025-05-03", ["on 3 May", "am 3. Mai 2025", "el 3 de mayo de 2025", "3 мая", "2025年5月3日"]),
        ("2025-05-01 2025-05-31", ["last month", "in May", "May 2025"]),
        ("2024-12-01 2024-12-31", ["in December"]),
        ("2024-01-01 2024-12-31", ["last year", "in 2024"]),
        (
            None,
            ["May I ask?", "I may go", "the last week of term", "Ich wohne hier", "on 31 February 2025", "room 2024"],
        ),
    ],
)
def test_a_phrase_names_its_days(expected, texts):
    assert {text: days(text) for text in texts} == dict.fromkeys(texts, expected)


def test_a_day_begins_in_the_zone_of_the_reference_date():
    period = find_period("yesterday", datetime(2025, 6, 11, 1, tzinfo=timezone(timedelta(hours=9))))
    assert period.start == datetime(2025, 6, 9, 15, tzinfo=UTC)


@given(
    st.dates(date(1950, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%-d %B %Y", "%B %-d, %Y", "%b %-d %Y", "%Y-%m-%d", "%Y/%-m/%-d", "%d.%m.%Y", "%Y年%-m月%-d日"]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_every_spelling_of_a_date_is_that_day(day, spelling, case):
    assert find_period(case(f"What happened on {day.strftime(spelling)}?"), NOW).day == day


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "0",
                    "3",
                    "31",
                    "999",
                    "2025",
                    "٣",
                    "May",
                    "in",
                    "ago",
                    "years",
                    "last",
                    "the",
                    "past",
                    "days",
                    "月",
                    ".",
                    "-",
                    "İ",
                ],
                " ",
            ]
        )
    ),
    st.datetimes(timezones=st.just(UTC)),
)
def test_any_text_gives_a_period_that_runs_forward_or_none(pieces, now):
    period = find_period(" ".join(pieces), now)
    assert not period or period.start < period.end
