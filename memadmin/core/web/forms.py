"""Renders every form with the design system's partials, and shows a service's refusal on its field."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict
from django.views.decorators.http import require_http_methods

from memadmin.core.errors import Conflict, Forbidden, Invalid, Unavailable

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
