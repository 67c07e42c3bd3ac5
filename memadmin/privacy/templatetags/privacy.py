"""What the Privacy section shows on other pages, and in the export's readable page."""

from collections.abc import Mapping
from typing import Any

from django import template

from memadmin.core.access import Access, Permission
from memadmin.core.templatetags.ui import as_json
from memadmin.people.models import Person
from memadmin.privacy.requests import anonymization, records
from memadmin.privacy.requests.models import PrivacyRequest

register = template.Library()
register.filter("of_one_person", anonymization.is_of_one_person)

_NOT_FOR_READING = {"memory", "origin", "embedding"}  # Shown apart, or only numbers.
_LABELS = {"held": "Withheld write"}


@register.simple_tag
def open_requests(access: Access, person: Person) -> list[PrivacyRequest]:
    return records.list_open_for_person(access, person) if access.allows(Permission.REQUEST) else []


@register.filter
def readable(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return a row's fields that are not empty, as labels and text."""
    return [
        (_LABELS.get(name) or name.replace("_", " ").capitalize(), _format_value(value))
        for name, value in row.items()
        if name not in _NOT_FOR_READING and value is not False and value not in (None, "", [], {}, ())
    ]


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_format_value(item)}" for name, item in value.items())
    return value if isinstance(value, str) else as_json(value)
