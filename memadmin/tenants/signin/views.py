"""The ways in (a password, a link or an invitation), and the pages of one's own account."""

from typing import Any

import segno
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.errors import NotFound
from memadmin.core.secrets import decrypt, encrypt
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.middleware import StaffRequest, public, signed_in
from memadmin.tenants.models import Staff
from memadmin.tenants.one_time_secrets import RECOVERY_CODES, render_secret, shown_once
from memadmin.tenants.signin import forms, links, passwords, sessions, totp
from memadmin.tenants.sso import vouching
from memadmin.tenants.sso.views import list_offered_providers
from memadmin.tenants.team import invitations
from memadmin.tenants.team.members import sign_out_elsewhere

WRONG_HOST = "This link is not for this address. Open it just as it was sent."


@public
@form_view
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return sessions.redirect_to_next(request, "site:home")
    next_url = sessions.get_next_url(request)
    form = forms.SignInForm(get_post_data(request))
    accounts = []
    if form.is_valid():
        with show_errors_on(form):
            accounts = passwords.authenticate(request, form.cleaned_data["login"], form.cleaned_data["password"])
    for staff in accounts:
        if len(accounts) == 1 or str(staff.pk) == request.POST.get("account"):
            return sessions.begin_sign_in(request, staff, next_url)
    host = hosts.get_host_tenant(request)
    context = {
        "form": form,
        "accounts": accounts,
        "next": next_url,
        "sso": bool(settings.OIDC_ISSUER),
        "providers": list_offered_providers(request),
        "sso_required": vouching.find_requiring(host),
    }
    return render(request, "account/login.html", context)


@public
@form_view
def sign_in_code(request: HttpRequest) -> HttpResponse:
    staff = sessions.get_pending_staff(request)
    if not staff:
        return redirect("signin:account_login")
    form = forms.CodeForm(get_post_data(request))
    form.fields["code"].widget.attrs["autofocus"] = True
    if form.is_valid():
        with show_errors_on(form):
            totp.verify(staff, form.cleaned_data["code"])
            return sessions.finish_sign_in(request, staff)
    return render(request, "account/code.html", {"form": form})


@public
@form_view
def sign_in_link(request: HttpRequest, token: str) -> HttpResponse:
    """Show a link's page. Only its button spends the link, since chat apps and mail scanners open links too."""
    link = links.find_link(token)
    if link.staff and not hosts.admits_staff(request, link.staff):
        raise NotFound(WRONG_HOST, code="bad_link")
    form_class = Form if link.staff else forms.OperatorForm
    form = forms.NewPasswordForm(get_post_data(request)) if link.resets else form_class(get_post_data(request))
    if form.is_valid():
        password = form.cleaned_data.get("password1") or form.cleaned_data.get("password", "")
        staff = links.use_link(token, email=form.cleaned_data.get("email", ""), password=password)
        # Only an operator issues a link that is no reset, and that is how a tenant recovers from a broken provider.
        return sessions.begin_sign_in(request, staff, voucher=None if link.resets else vouching.RECOVERY)
    context: dict[str, Any] = {"form": form, "staff": link.staff, "resets": link.resets}
    if link.staff and not hosts.get_host_tenant(request):
        context["brand"] = appearance.get_staff_brand(link.staff)
    return render(request, "account/link.html", context)


@public
@form_view
def forgot_password(request: HttpRequest) -> HttpResponse:
    form = forms.EmailForm(get_post_data(request))
    asked = False
    if settings.SENDS_MAIL and form.is_valid():
        with show_errors_on(form):
            passwords.ask_for_reset(request, form.cleaned_data["email"])
            asked = True
    return render(request, "account/forgotten.html", {"form": form, "asked": asked, "mails": settings.SENDS_MAIL})


@public
@form_view
def invitation(request: HttpRequest, token: str) -> HttpResponse:
    found = invitations.find_invitation(token)
    visitor = request.user if isinstance(request.user, Staff) else None
    if not hosts.serves_tenant(request, found.tenant):
        raise NotFound(WRONG_HOST, code="bad_link")
    account = invitations.find_account(found, visitor)
    requiring = vouching.find_requiring(found.tenant)
    form = (Form if account or requiring else forms.NewPasswordForm)(get_post_data(request))
    if form.is_valid():
        staff = invitations.accept(token, visitor, password=form.cleaned_data.get("password1", ""))
        if requiring and not account:
            return sessions.send_to_provider(vouching.list_providers(requiring)[0])
        if not account:
            return sessions.begin_sign_in(request, staff)
        messages.success(request, "The role is yours." if staff == visitor else "The role is yours. Sign in to use it.")
        return redirect("signin:account_login")
    context = {"form": form, "invitation": found, "account": account, "hosted": hosts.get_host_tenant(request)}
    return render(request, "account/invitation.html", context | ({"brand": found.tenant.brand} if found.tenant else {}))


@public
@require_safe
def account_inactive(request: HttpRequest) -> HttpResponse:
    return render(request, "account/account_inactive.html")


@signed_in
@form_view
def sign_out(request: StaffRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "account/logout.html")
    sessions.sign_out(request, request.user)
    return sessions.redirect_to_next(request, "signin:account_login")


@signed_in
@form_view
@shown_once(RECOVERY_CODES, onward="signin:security")
def security(request: StaffRequest) -> HttpResponse:
    staff = request.user
    form = forms.CodeForm(get_post_data(request))
    if staff.encrypted_totp and form.is_valid():
        with show_errors_on(form):
            if "off" not in request.POST:
                return _show_codes(request, totp.renew_codes(staff, form.cleaned_data["code"]))
            totp.turn_off(staff, form.cleaned_data["code"])
            messages.success(request, "Two-step sign-in is off.")
            return redirect("signin:security")
    return render(
        request,
        "account/security.html",
        {"form": form, "required": totp.is_required(staff), "provider": vouching.find_needed_provider(staff, None)},
    )


@signed_in
@form_view
def edit_password(request: StaffRequest, has_password: bool) -> HttpResponse:
    """Change the password, or set a first one. Each has its own route, which redirects if the other one applies."""
    staff = request.user
    if staff.has_usable_password() != has_password:
        return redirect("signin:account_set_password" if has_password else "signin:account_change_password")
    form = (forms.ChangePasswordForm if has_password else forms.NewPasswordForm)(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            if has_password:
                passwords.confirm_password(staff, form.cleaned_data["oldpassword"], field="oldpassword")
            passwords.set_password(staff, form.cleaned_data["password1"])
            update_session_auth_hash(request, staff)
            messages.success(request, "Your password is saved, and your other sessions are ended.")
            return redirect("signin:security")
    return render(request, "account/password_change.html", {"form": form})


@signed_in
@form_view
@shown_once(RECOVERY_CODES, onward="signin:security")
def totp_on(request: StaffRequest) -> HttpResponse:
    staff = request.user
    if staff.encrypted_totp:
        return redirect("signin:security")
    secret = decrypt(request.session.setdefault("totp", encrypt(totp.generate_secret())))
    asks_password = staff.has_usable_password() and not sessions.is_fresh(request)
    form = (forms.ConfirmedCodeForm if asks_password else forms.CodeForm)(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            if "password" in form.fields:
                passwords.confirm_password(staff, form.cleaned_data["password"], field="password")
            codes = totp.turn_on(staff, secret, form.cleaned_data["code"])
            del request.session["totp"]
            update_session_auth_hash(request, staff)
            return _show_codes(request, codes)
    issuer = appearance.get_request_brand(request)["product_name"]
    uri = totp.get_provisioning_uri(secret, email=staff.email, issuer=issuer)
    picture = segno.make(uri).svg_data_uri(scale=4, light="#fff")
    context = {"form": form, "secret": secret, "picture": picture, "required": totp.is_required(staff)}
    return render(request, "account/totp_on.html", context)


@signed_in
@require_POST
def end_other_sessions(request: StaffRequest) -> HttpResponse:
    sign_out_elsewhere(request.user)
    update_session_auth_hash(request, request.user)
    messages.success(request, "You are signed out everywhere else.")
    return redirect("signin:security")


def _show_codes(request: StaffRequest, codes: list[str]) -> HttpResponse:
    return render_secret(request, "account/recovery_codes.html", {"codes": "\n".join(codes)})
