from datetime import UTC, datetime

import pytest
from django.utils import timezone

from memadmin.core.templatetags import ui
from memadmin.core.web import links


@pytest.mark.parametrize(
    ("url", "changes", "expected"),
    [
        ("/m/?q=tea&after=1&after=2", {"open": 7}, "/m/?q=tea&after=1&after=2&open=7"),
        ("/m/?q=&tag=a&open=7", {"open": None}, "/m/?tag=a"),
        ("/m/?tag=a", {"tag": ""}, "/m/"),
        ("/m/?q=caf%C3%A9+%26+tea", {"at": "acme/web"}, "/m/?q=caf%C3%A9%20%26%20tea&at=acme/web"),
        ("/m/", {"back": "/p/?a=1&b=2#c"}, "/m/?back=/p/%3Fa%3D1%26b%3D2%23c"),
    ],
)
def test_a_changed_url_keeps_the_rest_and_drops_blanks(url, changes, expected):
    assert links.replace_params(url, **changes) == expected


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        (datetime(2026, 7, 4, 23, 5, 9, tzinfo=UTC), "5 Jul 2026, 01:05:09 CEST"),
        (datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC), "31 Dec 9999, 23:59:59 UTC"),
    ],
)
def test_an_exact_time_is_in_the_viewers_zone(moment, expected):
    with timezone.override("Europe/Paris"):
        assert ui.exact(moment) == expected
