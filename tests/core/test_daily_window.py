from datetime import datetime

import pytest

from memadmin.core.daily_window import DailyWindow


@pytest.mark.parametrize(
    ("window", "moment", "is_open", "next_start"),
    [
        ("03:00-05:00", "2030-01-10T02:59Z", False, "2030-01-10T03:00Z"),
        ("03:00-05:00", "2030-01-10T03:00Z", True, "2030-01-11T03:00Z"),
        ("03:00-05:00", "2030-01-10T05:00Z", False, "2030-01-11T03:00Z"),
        ("03:00-05:00", "2030-01-09T23:00-05:00", True, "2030-01-11T03:00Z"),
        ("23:00 - 01:00", "2030-01-10T23:30Z", True, "2030-01-11T23:00Z"),
        ("23:00 - 01:00", "2030-01-10T00:30Z", True, "2030-01-10T23:00Z"),
        ("23:00 - 01:00", "2030-01-10T12:00Z", False, "2030-01-10T23:00Z"),
    ],
)
def test_a_window_knows_whether_it_is_open_and_when_it_next_opens(window, moment, is_open, next_start):
    window, moment = DailyWindow.parse(window), datetime.fromisoformat(moment)
    assert (window.is_open(moment), window.get_next_start(moment)) == (is_open, datetime.fromisoformat(next_start))


@pytest.mark.parametrize(
    "text", ["03:00", "3-5", "03:00-03:00", "03:00+01:00-05:00", "03:00-25:00", "03:00-04:00-05:00"]
)
def test_a_window_that_is_empty_or_malformed_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        DailyWindow.parse(text)
