"""Sends mail, where the operator has set that up."""

from collections.abc import Sequence

from django.conf import settings
from django.core.mail import EmailMessage

from memadmin.core.errors import Unavailable


def send(to: Sequence[str], subject: str, body: str) -> bool:
    """Send plain text, and say whether mail is set up. It leaves the machine, so it must name no remembered person."""
    if not settings.SENDS_MAIL:
        return False
    try:
        EmailMessage(" ".join(subject.split()), body, to=to).send()
    except OSError as error:  # SMTP's errors too. Their messages quote addresses.
        message = f"The mail was not sent ({type(error).__name__}). An operator can check MEMADMIN_EMAIL_URL."
        raise Unavailable(message, code="mail_failed") from None
    return True
