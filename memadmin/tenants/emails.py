"""Sends staff their email, in their tenant's name. It leaves the machine, so it must name no remembered person."""

from collections.abc import Mapping
from email.utils import formataddr, parseaddr
from typing import Any

from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string

from memadmin.core.errors import Unavailable
from memadmin.tenants.models import DEFAULT_BRAND


def send_template(brand: Mapping[str, Any], to: str, template: str, **context: Any) -> bool:
    """Send a template whose first line is the subject, and return whether email is set up."""
    text = render_to_string(template, {"brand": brand} | context)
    subject, _, body = text.strip().partition("\n")
    return send_email(brand, to, subject, body.lstrip())


def send_email(brand: Mapping[str, Any], to: str, subject: str, body: str) -> bool:
    """Send plain text, and return whether email is set up."""
    if not settings.SENDS_MAIL:
        return False
    if brand["support_url"]:
        body = f"{body.rstrip()}\n\nGet help: {brand['support_url'].removeprefix('mailto:')}\n"
    sender = None
    if brand["product_name"] != DEFAULT_BRAND["product_name"]:
        # Only the name changes: the address is the one that the mail server may send from.
        sender = formataddr((" ".join(brand["product_name"].split()), parseaddr(settings.DEFAULT_FROM_EMAIL)[1]))
    try:
        send_mail(" ".join(subject.split()), body, sender, [to])
    except OSError as error:  # SMTP's errors are among these, and their messages quote addresses.
        message = f"The mail was not sent ({type(error).__name__}). An operator can check MEMADMIN_EMAIL_URL."
        raise Unavailable(message, code="mail_failed") from None
    return True
