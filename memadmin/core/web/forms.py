"""What the dashboard's forms share: the design system's partials, a service's refusal on its field, and filters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo
from typing import Any, Self

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from memadmin.core.errors import Conflict, Forbidden, Invalid, Unavailable
from memadmin.core.limits import ID_LENGTH
from memadmin.core.web import links

form_view = require_http_methods(["GET", "HEAD", "POST"])


class FormRenderer(TemplatesSetting):
    form_template_name = "ui/form.html"
    field_template_name = "ui/field.html"


def get_post_data(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


@contextmanager
def show_errors_on(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except (Invalid, Conflict, Forbidden, Unavailable) as problem:
        name = problem.field if problem.field in form.fields else None
        if isinstance(problem, Forbidden) and not name:
            raise  # A missing permission is no mistake in a field, and the middleware must record it.
        message = str(problem)
        if name:
            message = message.replace(f"`{name}`", str(form[name].label))
        form.add_error(name, message)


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
    bounds = [MinValueValidator(date(1001, 1, 1)), MaxValueValidator(date(9998, 12, 31))]
    return forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}), validators=bounds)


def day_start(day: date, zone: tzinfo | None = None) -> datetime:
    """Return the day's first moment, in the viewer's zone unless another is given."""
    return timezone.make_aware(datetime.combine(day, time.min), zone)


def day_end(day: date, zone: tzinfo | None = None) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.max), zone)


class FilterForm(forms.Form):
    """The base of a page's filter form. It reads the URL, and shows what is set as chips."""

    # Fields that have a control of their own on the page, and so no chip.
    chipless_fields: tuple[str, ...] = ()
    chipless_filters: tuple[str, ...] = ()  # Those of them that are filters all the same.
    hidden_filters: tuple[str, ...] = ()  # Those that nothing here could match.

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
        return [field for field in self if field.name not in (*self.chipless_fields, *self.hidden_filters)]

    @property
    def chips(self) -> list[Chip]:
        return [self._build_chip(field) for field in self.filters if field.data]

    @property
    def cleared(self) -> str:
        removed = {field.name: None for field in self.filters}
        return links.get_current_url(self.request, after=None, open=None, **removed)

    @property
    def hidden_params(self) -> list[tuple[str, str]]:
        """The parameters that the form must send along, so that the rest of the page's state stays."""
        return [(name, self.data[name]) for name in ("at", *self.chipless_fields) if self.data.get(name)]

    def _build_chip(self, field: forms.BoundField) -> Chip:
        shown = dict(getattr(field.field, "choices", ())).get(field.data, field.data)
        without = links.get_current_url(self.request, after=None, open=None, **{field.name: None})
        return Chip(str(field.label), shown, without)
