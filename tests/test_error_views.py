import errno
import sqlite3

import psycopg
import pytest
from django.db import OperationalError, connection
from django.utils.html import escape


def from_sqlite(name):
    error = sqlite3.OperationalError("Failed.")
    error.sqlite_errorname = name
    return error


@pytest.mark.parametrize(
    ("cause", "status", "code"),
    [
        (from_sqlite("SQLITE_FULL"), 503, "disk_full"),
        (from_sqlite("SQLITE_BUSY"), 503, "database_busy"),
        (from_sqlite("SQLITE_ERROR"), 500, "server_error"),
        (psycopg.errors.DiskFull(), 503, "disk_full"),
        (psycopg.errors.LockNotAvailable(), 503, "database_busy"),
        (psycopg.errors.AdminShutdown(), 503, "database_down"),
        (psycopg.OperationalError("Connection refused"), 503, "database_down"),
        (psycopg.errors.ReadOnlySqlTransaction(), 503, "database_read_only"),
        (OSError(errno.ENOSPC, "No space"), 503, "disk_full"),
    ],
)
def test_an_outage_is_named_to_agents_and_to_staff(support, cause, status, code):
    def fail(*_):
        if isinstance(cause, OSError):
            raise cause
        raise OperationalError from cause

    support.raise_request_exception = False
    with connection.execute_wrapper(fail):
        answer = support.get("/v1/ping/", headers={"Authorization": "Token any"})
        assert (answer.status_code, answer.json()["code"], "Retry-After" in answer) == (status, code, status == 503)
        if status == 503:
            page = support.get("/memories/")
            assert page.status_code == 503
            assert escape(answer.json()["detail"]) in page.text


@pytest.mark.parametrize(("path", "kind"), [("/v1/ping/", "application/json"), ("/memories/", "text/html")])
def test_an_unknown_host_is_named_in_the_form_that_the_caller_reads(client, db, path, kind):
    response = client.get(path, headers={"Host": "elsewhere.example"})

    assert (response.status_code, response["Content-Type"].partition(";")[0]) == (400, kind)
    assert "MEMADMIN_BASE_URL" in response.text
