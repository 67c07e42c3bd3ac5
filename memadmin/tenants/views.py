"""The page behind a single-use link."""

from allauth.account.utils import perform_login
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from memadmin.core.forms import bound, form_view
from memadmin.tenants import links
from memadmin.tenants.gate import public


class OperatorForm(forms.Form):
    email = forms.EmailField(
        label="Email address", max_length=254, widget=forms.EmailInput({"autocomplete": "username", "autofocus": True})
    )
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        help_text="At least 12 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


@public
@form_view
def sign_in_link(request: HttpRequest, token: str) -> HttpResponse:
    """Only the button spends the link, since chat apps and mail scanners open links to preview them."""
    link = links.find_link(token)
    form = (forms.Form if link.staff else OperatorForm)(bound(request))
    if form.is_valid():
        # Through allauth's stages, so that a link skips nothing that a password would have to pass.
        return perform_login(request, links.use_link(token, **form.cleaned_data))
    return render(request, "account/link.html", {"form": form, "staff": link.staff})
