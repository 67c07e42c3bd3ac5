"""Sends mail, where the operator has set that up."""

from collections.abc import Sequence
from email.utils import formataddr, parseaddr

from django.conf import settings
from django.core.mail import EmailMessage

from memadmin.core.errors import Unavailable


def send(to: Sequence[str], subject: str, body: str, *, sender: str = "") -> bool:
    """Send plain text, and say whether mail is set up. It leaves the machine, so it must name no remembered person."""
    if not settings.SENDS_MAIL:
        return False
    # Only the name changes: the address is the one that the mail server may send from.
    origin = formataddr((" ".join(sender.split()), parseaddr(settings.DEFAULT_FROM_EMAIL)[1])) if sender else None
    try:
        EmailMessage(" ".join(subject.split()), body, origin, to).send()
    except OSError as error:  # SMTP's errors too. Their messages quote addresses.
        message = f"The mail was not sent ({type(error).__name__}). An operator can check MEMADMIN_EMAIL_URL."
        raise Unavailable(message, code="mail_failed") from None
    return True
