import errno
import logging

from django.test import RequestFactory

from memadmin.core.logs import TextFormatter

PERSONAL = "alice"


def line(**fields):
    return TextFormatter().format(logging.makeLogRecord({"name": "memadmin"} | fields))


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


def test_an_outage_takes_one_line_that_names_it():
    error = OSError(errno.ENOSPC, "No space left on device", PERSONAL)
    logged = line(request=RequestFactory().get("/"), status_code=503, exc_info=(OSError, error, None))
    assert logged.endswith(": 503 at no route (disk_full)")
