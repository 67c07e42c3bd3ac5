"""Many requests from a pasted list."""

import csv
import io
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.core.errors import Invalid
from memadmin.privacy.requests import automation
from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from memadmin.privacy.requests.pasted_lists import MAX_ROWS, parse_list
from tests.factories import MemoryFactory
from tests.memories.helpers import texts
from tests.pages import url
from tests.worker import run_queued

ROWS = [("ana@example.com", "DSR-1", date(2025, 3, 14)), ("cus_7", "DSR-2", date(2025, 3, 31))]


def read(text):
    return [(row.user_id, row.reference, row.received_on) for row in parse_list(text)]


@given(
    separator=st.sampled_from(",;\t"),
    header=st.sampled_from([None, ("User ID", "Reference", "Received on"), ("EMAIL", "Ticket #", "date")]),
    title=st.sampled_from(["", "Deletion requests, March\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    spelling=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"]),
    start=st.sampled_from(["", "\ufeff"]),
)
def test_a_list_as_people_paste_it_reads_like_a_clean_one(separator, header, title, ending, quoting, spelling, start):
    rows = [(who, reference, day.strftime(spelling)) for who, reference, day in ROWS]
    writer = csv.writer(file := io.StringIO(), delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([*([header] if header else []), rows[0], ("", "", ""), *rows])
    assert read(start + (title if header else "") + file.getvalue()) == ROWS


@given(st.text(alphabet='ab1@,;\t\n"<> \0'))
def test_any_text_is_read_or_refused_by_name(text):
    with suppress(Invalid):
        assert all(row.user_id.strip() == row.user_id != "" for row in parse_list(text))


def test_columns_may_come_in_any_order_and_a_name_may_stand_before_an_address():
    assert read("Name,Ticket,E-mail\nAna,DSR-1,Ana Lima <ana@example.com>") == [("ana@example.com", "DSR-1", None)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ana@example.com, bo@example.com", "Line 1: Its second cell"),
        ("ana\nbo,DSR-1,03/04/2025", "Line 2: `received_on` is ambiguous"),
        ("email,reference\n,DSR-1", "Line 2: It has no id"),
        ("email\n", "names nobody"),
        ("x\n" * (MAX_ROWS + 1), "limit"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(text, words):
    with pytest.raises(Invalid, match=words):
        parse_list(text)


def test_a_verified_list_is_previewed_confirmed_and_runs_by_itself_once(transactional_db, sign_in, app):
    for user_id in ("ana", "bo", "cy"):
        MemoryFactory(tenant=app, user_id=user_id, memory=user_id)
    officer = sign_in("privacy", app)
    form = {"tenant": app.path, "kind": "erasure", "law": "ccpa", "received_on": get_utc_today(), "verified": "on"}
    form["people"] = "ana,DSR-1\nbo,DSR-2\nnobody"
    preview = officer.post(url("paste_requests"), form).context
    assert [row.matches for row in preview["rows"]] == [1, 1, 0]
    seen = {"seen": preview["form"].fingerprint}
    officer.post(url("paste_requests"), form | seen)
    officer.post(url("paste_requests"), form | seen | {"confirm": "erase", "people": "cy"})
    assert not PrivacyRequest.objects.exists()
    for _ in range(2):
        officer.post(url("paste_requests"), form | seen | {"confirm": "erase"})
        automation.advance_due()
        run_queued()
    assert sorted(PrivacyRequest.objects.values_list("ticket", "state")) == [
        ("", "verified"),
        ("DSR-1", "closed"),
        ("DSR-2", "closed"),
    ]
    assert texts() == ["cy"]
