"""The base of a page's filter form: it reads the URL, and shows what is set as chips."""

from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo
from typing import Any, Self

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpRequest
from django.utils import timezone

from memadmin.core.errors import Invalid
from memadmin.core.limits import ID_LENGTH
from memadmin.core.web import links


@dataclass(frozen=True)
class Chip:
    label: str
    value: str
    without: str  # The page's URL with this filter removed.


def text_filter(label: str, help_text: str = "", **attrs: str) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", **attrs})
    return forms.CharField(label=label, required=False, max_length=ID_LENGTH, help_text=help_text, widget=widget)


def choice_filter(label: str, choices: Any = ()) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, required=False, choices=[("", "Any"), *choices])


def day_filter(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(date(1001, 1, 1)), MaxValueValidator(date(9998, 12, 31))],
    )


def day_start(day: date, zone: tzinfo | None = None) -> datetime:
    """Return the day's first moment, in the viewer's zone unless another is given."""
    return timezone.make_aware(datetime.combine(day, time.min), zone)


def day_end(day: date, zone: tzinfo | None = None) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.max), zone)


class FilterForm(forms.Form):
    # Fields that have a control of their own on the page, and so no chip.
    chipless_fields: tuple[str, ...] = ()
    chipless_filters: tuple[str, ...] = ()  # Those of them that are filters all the same.

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET)
        self.request = request

    def require_valid(self) -> Self:
        """Raise if a filter is bad, so that it is never ignored. This is for pages with no control to show it on."""
        for field in self:
            if field.errors:
                raise Invalid(f"{field.label}: {field.errors[0]}")
        return self

    @property
    def filters(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.chipless_fields]

    @property
    def chips(self) -> list[Chip]:
        return [
            Chip(
                str(field.label),
                dict(getattr(field.field, "choices", ())).get(field.data, field.data),
                links.get_current_url(self.request, after=None, open=None, **{field.name: None}),
            )
            for field in self.filters
            if field.data
        ]

    @property
    def cleared(self) -> str:
        return links.get_current_url(
            self.request, after=None, open=None, **{field.name: None for field in self.filters}
        )

    @property
    def hidden_params(self) -> list[tuple[str, str]]:
        """The parameters that the form must send along, so that the rest of the page's state stays."""
        return [(name, self.data[name]) for name in ("at", *self.chipless_fields) if self.data.get(name)]
