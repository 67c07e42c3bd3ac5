from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from memadmin.core.errors import Invalid
from memadmin.core.times import clean_date, clean_milliseconds, clean_time, to_iso, to_milliseconds

moments = st.datetimes(datetime(1000, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
zones = st.integers(-12 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
pieces = st.sampled_from([*"0123456789-/.:+TZ ,", "2025", "9999", "31", "Mar", "pm", "GMT", "EST", "1e9", "nan", "٣"])


@pytest.mark.parametrize(
    "value",
    [
        *("2025-03-31T14:05:00Z", " 2025-03-31 14:05 ", "2025-03-31T16:05:00+02:00", "2025-03-31 14:05:00 UTC"),
        *("31/03/2025 14:05", "3/31/2025 2:05 PM", "2025/03/31 14:05", "Mon, 31 Mar 2025 14:05:00 GMT"),
        "Mon Mar 31 2025 16:05:00 GMT+0200 (Central European Summer Time)",
        *(1743429900, 1743429900.0, "1743429900", 1743429900000, "1743429900000"),
        *("20250331140500", "202503311405", 20250331140500),
    ],
)
def test_a_spelling_with_one_meaning_is_read(value):
    assert to_iso(clean_time(value, "at")) == "2025-03-31T14:05:00Z"


@pytest.mark.parametrize("value", ["2025-03-31", "20250331", 20250331, "2025-03-31T23:30:00-08:00", date(2025, 3, 31)])
def test_a_date_is_the_day_as_written(value):
    assert clean_date(value, "day") == date(2025, 3, 31)


@pytest.mark.parametrize("value", ["01/02/2025", "March 2025", "14:05", "31 Mar 25", "2025-03-31 14:05 IST"])
def test_an_ambiguous_spelling_is_not_guessed(value):
    with pytest.raises(Invalid, match="ambiguous"):
        clean_time(value, "at")


@pytest.mark.parametrize(
    "value",
    [
        *("", "soon", "2025-02-30", True, None, [], float("nan"), 1e300, 10**400),
        *("0999-12-31T23:00:00-05:00", "1000-01-01T00:00:00+05:00", "9999-12-31T23:00:00-05:00"),
    ],
)
def test_what_is_no_time_is_refused_by_name(value):
    with pytest.raises(Invalid, match="`at`"):
        clean_time(value, "at")


@pytest.mark.parametrize("number", [0, 1, -1, 20250331, 1743429900, 253402300799999])
def test_a_records_number_is_always_milliseconds(number):
    assert to_milliseconds(clean_milliseconds(number, "at")) == number


@given(moments)
def test_a_time_survives_being_written(moment):
    assert clean_time(to_iso(moment), "at") == moment
    assert clean_milliseconds(to_milliseconds(moment), "at") == clean_milliseconds(to_iso(moment), "at")


@given(st.datetimes(datetime(1001, 1, 1), datetime(9998, 1, 1), timezones=zones))  # noqa: DTZ001
def test_a_time_is_read_in_any_zone(moment):
    assert clean_time(moment.isoformat(), "at") == moment
    assert clean_time(format_datetime(moment), "at") == moment.replace(microsecond=0)


@settings(suppress_health_check=[HealthCheck.filter_too_much])
@given(st.lists(pieces, max_size=10).map("".join) | st.text() | st.floats() | st.integers())
def test_whatever_is_accepted_can_be_read_again(value):
    try:
        moment = clean_time(value, "at")
    except Invalid:
        reject()  # Hypothesis draws another in its place, and fails if none is accepted.
    assert clean_time(to_iso(moment), "at") == moment
