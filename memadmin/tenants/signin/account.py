"""The pages where staff look after their own account."""

import segno
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from memadmin.core.forms import bound, errors_on, form_view
from memadmin.core.secrets import decrypt, encrypt
from memadmin.tenants.brands import branding
from memadmin.tenants.gate import StaffRequest, signed_in
from memadmin.tenants.shown_once import RECOVERY_CODES, render_secret, shown_once
from memadmin.tenants.signin import passwords, sessions, totp
from memadmin.tenants.signin.forms import ChangePasswordForm, CodeForm, ConfirmedCodeForm, NewPasswordForm
from memadmin.tenants.staff import sign_out_elsewhere


@signed_in
@form_view
@shown_once(RECOVERY_CODES, onward="security")
def security(request: StaffRequest) -> HttpResponse:
    staff, form = request.user, CodeForm(bound(request))
    if staff.encrypted_totp and form.is_valid():
        with errors_on(form):
            if "off" not in request.POST:
                return _show_codes(request, totp.renew_codes(staff, form.cleaned_data["code"]))
            totp.turn_off(staff, form.cleaned_data["code"])
            messages.success(request, "Two-step sign-in is off.")
            return redirect("security")
    return render(request, "account/security.html", {"form": form, "required": totp.is_required(staff)})


@signed_in
@form_view
def change_password(request: StaffRequest) -> HttpResponse:
    if not request.user.has_usable_password():
        return redirect("account_set_password")
    return _password_page(request, ChangePasswordForm(bound(request)))


@signed_in
@form_view
def set_password(request: StaffRequest) -> HttpResponse:
    if request.user.has_usable_password():
        return redirect("account_change_password")
    return _password_page(request, NewPasswordForm(bound(request)))


@signed_in
@form_view
@shown_once(RECOVERY_CODES, onward="security")
def totp_on(request: StaffRequest) -> HttpResponse:
    if (staff := request.user).encrypted_totp:
        return redirect("security")
    secret = decrypt(request.session.setdefault("totp", encrypt(totp.new_secret())))
    asks_password = staff.has_usable_password() and not sessions.is_fresh(request)
    form = (ConfirmedCodeForm if asks_password else CodeForm)(bound(request))
    if form.is_valid():
        with errors_on(form):
            if "password" in form.fields:
                passwords.confirm(staff, form.cleaned_data["password"], field="password")
            codes = totp.turn_on(staff, secret, form.cleaned_data["code"])
            del request.session["totp"]
            update_session_auth_hash(request, staff)
            return _show_codes(request, codes)
    issuer = branding.of_request(request)["product_name"]
    picture = segno.make(totp.uri(secret, email=staff.email, issuer=issuer)).svg_data_uri(scale=4, light="#fff")
    context = {"form": form, "secret": secret, "picture": picture, "required": totp.is_required(staff)}
    return render(request, "account/totp_on.html", context)


@signed_in
@require_POST
def end_other_sessions(request: StaffRequest) -> HttpResponse:
    sign_out_elsewhere(request.user)
    update_session_auth_hash(request, request.user)
    messages.success(request, "You are signed out everywhere else.")
    return redirect("security")


def _password_page(request: StaffRequest, form: NewPasswordForm) -> HttpResponse:
    if form.is_valid():
        with errors_on(form):
            if "oldpassword" in form.fields:
                passwords.confirm(request.user, form.cleaned_data["oldpassword"], field="oldpassword")
            passwords.set_password(request.user, form.cleaned_data["password1"])
            update_session_auth_hash(request, request.user)
            messages.success(request, "Your password is saved, and your other sessions are ended.")
            return redirect("security")
    return render(request, "account/password_change.html", {"form": form})


def _show_codes(request: StaffRequest, codes: list[str]) -> HttpResponse:
    return render_secret(request, "account/recovery_codes.html", {"codes": "\n".join(codes)})
