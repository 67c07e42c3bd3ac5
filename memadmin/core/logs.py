"""The server's log, as text or JSON, with request ids and without personal data."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from memadmin.core.outages import detect_outage
from memadmin.core.web.links import get_route_name

request_id: ContextVar[str] = ContextVar("request_id", default="")


class TextFormatter(logging.Formatter):
    """Logs a route's name in place of its path, and an exception's type and frames without its message."""

    def format(self, record: logging.LogRecord) -> str:
        entry = _build_entry(record)
        source = f"{record.name} [{entry['request_id']}]" if "request_id" in entry else record.name
        line = f"{self.formatTime(record)} {record.levelname} {source}: {entry['message']}"
        if "outage" in entry:  # Every call fails alike, and its frames would only bury the cause.
            return f"{line} ({entry['outage']})"
        return f"{line}\n{entry['frames']}{entry['error']}" if "error" in entry else line


class JsonFormatter(logging.Formatter):
    """Logs what `TextFormatter` does, as one JSON object a line."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        header = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(header | _build_entry(record))


def _build_entry(record: logging.LogRecord) -> dict[str, Any]:
    request = getattr(record, "request", None)
    if request:
        message = f"{getattr(record, 'status_code', 'Failure')} at {get_route_name(request)}"
    elif record.name.startswith("django.security"):
        message = "A suspicious request was refused."
    else:
        message = record.getMessage()
    entry = {"message": message, **getattr(record, "facts", {})}
    # Django logs a failed response after the last middleware has returned.
    if logged_id := getattr(request, "id", "") or request_id.get():
        entry["request_id"] = logged_id
    error = record.exc_info[1] if record.exc_info else None
    if error:
        entry |= {"error": type(error).__qualname__, "frames": "".join(traceback.format_tb(error.__traceback__))}
        if cause := detect_outage(error):
            entry["outage"] = cause.code
    return entry
