"""The forms of signing in, and of the account's own pages."""

from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

_CODE_ATTRS = {"autocomplete": "one-time-code", "autocapitalize": "off", "spellcheck": "false"}


def email_field() -> forms.EmailField:
    widget = forms.EmailInput({"autocomplete": "username", "autofocus": True})
    return forms.EmailField(label="Email address", max_length=254, widget=widget)


def password_field(label: str, autocomplete: str = "current-password", **options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, **options)


def new_password_field(label: str = "Password") -> forms.CharField:
    return password_field(label, "new-password", validators=[validate_password], help_text="At least 12 characters.")


class SignInForm(forms.Form):
    login = email_field()
    password = password_field("Password")


class EmailForm(forms.Form):
    email = email_field()


class OperatorForm(EmailForm):
    password = new_password_field()


class NewPasswordForm(forms.Form):
    password1 = new_password_field("New password")
    password2 = password_field("The same again", "new-password")

    def clean_password2(self) -> Any:
        repeated = self.cleaned_data["password2"]
        if self.cleaned_data.get("password1", repeated) != repeated:
            raise forms.ValidationError("The two passwords differ.")
        return repeated


class ChangePasswordForm(NewPasswordForm):
    oldpassword = password_field("Current password")
    field_order = ["oldpassword"]


class CodeForm(forms.Form):
    code = forms.CharField(max_length=40, widget=forms.TextInput(_CODE_ATTRS))


class ConfirmedCodeForm(CodeForm):
    password = password_field("Your password")
