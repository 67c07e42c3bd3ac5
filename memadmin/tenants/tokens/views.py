"""The pages that list, issue and revoke service tokens."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import show_toast
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.one_time_secrets import TOKEN, render_secret, shown_once
from memadmin.tenants.permissions import get_token_access
from memadmin.tenants.tokens import service_tokens
from memadmin.tenants.tokens.forms import TokenForm


@form_view
@requires_permission(Permission.MANAGE)
@shown_once(TOKEN, onward="tokens:tokens")
def tokens(request: StaffRequest) -> HttpResponse:
    form = TokenForm(request.access, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            role, tenant = form.get_choice()
            name, days = form.cleaned_data["name"], form.cleaned_data["days"]
            secret = service_tokens.issue_token(request.access, name, role=role, tenant=tenant, days=days)
            host = hosts.get_api_url(request, tenant)
            return render_secret(request, "tokens/issued.html", {"secret": secret, "host": host})
    page, pager = paginate(request, service_tokens.select_tokens(request.access))
    rows = [(token, bool(get_token_access(token).grants)) for token in page]
    return render(request, "tokens/list.html", {"rows": rows, "pager": pager, "form": form})


@form_view
@requires_permission(Permission.MANAGE)
def revoke(request: StaffRequest, prefix: str) -> HttpResponse:
    token = service_tokens.get_token(request.access, prefix)
    if request.method != "POST":
        return render(request, "tokens/revoke.html", {"token": token})
    show_toast(request, f"Revoked {service_tokens.revoke_token(request.access, prefix).prefix}.")
    return redirect(links.build_url(request, "tokens:tokens"))
