import logging

from django.test import RequestFactory

from memadmin.core.logs import DiscreetFormatter

PERSONAL = "alice"


def line(**fields):
    return DiscreetFormatter().format(logging.makeLogRecord({"name": "memadmin"} | fields))


def test_a_requests_path_and_query_are_left_out():
    request = RequestFactory().get(f"/people/{PERSONAL}?q={PERSONAL}")
    assert line(msg=f"Error: {request.get_full_path()}", request=request, status_code=500).endswith(": 500 at no route")


def test_an_exception_is_logged_without_its_message():
    try:
        raise KeyError(PERSONAL) from ValueError(PERSONAL)
    except KeyError as error:
        logged = line(msg="Failed", exc_info=(KeyError, error, error.__traceback__))
    assert logged.endswith("KeyError")
    assert PERSONAL not in logged


def test_a_suspicious_request_is_not_quoted():
    assert PERSONAL not in line(name="django.security.DisallowedHost", msg=f"Invalid host {PERSONAL}")
