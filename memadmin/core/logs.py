"""Keeps personal data out of the server's log."""

import logging
import traceback


class DiscreetFormatter(logging.Formatter):
    """Logs a route's name in place of its path, and an exception's type and frames without its message."""

    def format(self, record: logging.LogRecord) -> str:
        if request := getattr(record, "request", None):
            match = getattr(request, "resolver_match", None)
            message = f"{getattr(record, 'status_code', 'Failure')} at {match.view_name if match else 'no route'}"
        elif record.name.startswith("django.security"):
            message = "A suspicious request was refused."
        else:
            message = record.getMessage()
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"
        if record.exc_info and (error := record.exc_info[1]):
            line += f"\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__qualname__}"
        return line
