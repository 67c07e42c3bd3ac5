import io
import logging

import pytest
from django.core.exceptions import RequestDataTooBig
from django.core.handlers.wsgi import WSGIRequest

from memadmin.core import limits
from memadmin.site.server.web import keep_frames_only
from memadmin.wsgi import measure_body


class Endless:
    def read(self, size):
        return b"x" * size


def chunked(stream):
    environ = {"REQUEST_METHOD": "POST", "wsgi.input": stream}
    measure_body(environ)
    return WSGIRequest(environ)


@pytest.mark.parametrize("size", [0, 1, limits.BODY_BYTES])
def test_a_chunked_body_within_the_limit_arrives_whole(size):
    assert chunked(io.BytesIO(b"x" * size)).body == b"x" * size


@pytest.mark.parametrize(
    "stream", [io.BytesIO(b"x" * (limits.BODY_BYTES + 1)), Endless()], ids=["by a byte", "endless"]
)
def test_a_chunked_body_over_the_limit_is_refused_and_no_part_of_it_is_passed_on(stream):
    request = chunked(stream)
    with pytest.raises(RequestDataTooBig):
        request.body  # noqa: B018
    assert request.read() == b""


def test_an_error_that_escapes_django_is_logged_without_its_message():
    text = 'The application raised an exception\nTraceback:\n  File "a.py", line 1, in f\nValueError: Likes\ntea'
    record = logging.makeLogRecord({"msg": text})
    assert keep_frames_only(record)
    assert record.getMessage() == 'The application raised an exception\n  File "a.py", line 1, in f'
