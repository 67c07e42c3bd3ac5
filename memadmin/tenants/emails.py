"""The mail that staff get, in their tenant's name."""

from collections.abc import Mapping
from typing import Any

from django.template.loader import render_to_string

from memadmin.core import mail
from memadmin.tenants.models import DEFAULT_BRAND


def send(brand: Mapping[str, Any], to: str, template: str, **context: Any) -> bool:
    """The template's first line is the subject. Says whether mail is set up."""
    text = render_to_string(template, {"brand": brand} | context)
    subject, _, body = text.strip().partition("\n")
    return send_as(brand, to, subject, body.lstrip())


def send_as(brand: Mapping[str, Any], to: str, subject: str, body: str) -> bool:
    if brand["support_url"]:
        body = f"{body.rstrip()}\n\nGet help: {brand['support_url'].removeprefix('mailto:')}\n"
    own_name = brand["product_name"] != DEFAULT_BRAND["product_name"]
    return mail.send([to], subject, body, sender=brand["product_name"] if own_name else "")
