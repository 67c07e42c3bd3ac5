"""Sets a model's fields from FIELD=VALUE options."""

from collections.abc import Collection, Iterable, Mapping

from django.core.exceptions import ValidationError
from django.db import models

from memadmin.core.errors import Invalid
from memadmin.core.validation import clean_flag, clean_string


def parse_assignments(options: Iterable[str]) -> dict[str, str]:
    values = {}
    for option in options:
        name, equals, value = option.partition("=")
        if not equals:
            raise Invalid(f"Write `--set {name}` as FIELD=VALUE.")
        values[name.strip()] = value
    return values


def set_fields(row: models.Model, values: Mapping[str, object], *, allowed: Collection[str]) -> list[str]:
    """Validate and assign each value without saving, and return the names of the fields that changed."""
    changed = []
    for name, value in values.items():
        if name not in allowed:
            raise Invalid(f"There is no field `{name}`. The fields are {', '.join(allowed)}.", field=name)
        field = row._meta.get_field(name)
        assert isinstance(field, models.Field)
        if isinstance(field, models.BooleanField):
            value = clean_flag(value, name)
        elif isinstance(value, str):
            value = clean_string(value, name).strip() or (None if field.null else "")
        try:
            value = field.clean(value, row)
        except ValidationError as error:
            raise Invalid(f"`{name}`: {error.messages[0]}", field=name) from None
        if value != getattr(row, name):
            setattr(row, name, value)
            changed.append(name)
    return changed
