"""The mail that staff get, in their tenant's name."""

from typing import Any

from django.template.loader import render_to_string

from memadmin.core import mail
from memadmin.tenants.models import DEFAULTS, Tenant


def send(tenant: Tenant | None, to: str, template: str, **context: Any) -> bool:
    """The template's first line is the subject. Says whether mail is set up."""
    text = render_to_string(template, {"tenant": tenant, "brand": tenant.brand if tenant else DEFAULTS} | context)
    subject, _, body = text.strip().partition("\n")
    return mail.send([to], subject, body.lstrip())
