"""The list of webhooks, and each one's deliveries, settings and secret."""

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import build_pager, get_number_cursor, paginate, take_page
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.forms import EndpointForm, NewEndpointForm
from memadmin.notifications.webhooks.models import ALERT_EVENTS, MEMORY_EVENTS, Delivery, Endpoint
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.one_time_secrets import WEBHOOK_SECRET, render_secret, shown_once


@require_safe
@requires_permission(Permission.SUBSCRIBE)
def listing(request: StaffRequest) -> HttpResponse:
    rows, pager = paginate(request, endpoints.select_endpoints(request.access))
    return render(request, "webhooks/list.html", {"rows": rows, "pager": pager})


@form_view
@requires_permission(Permission.SUBSCRIBE)
@shown_once(WEBHOOK_SECRET, onward="webhooks:webhooks")
def new(request: StaffRequest) -> HttpResponse:
    is_slack = request.GET.get("format") == Endpoint.Format.SLACK
    initial = {"format": request.GET.get("format"), "event_types": ALERT_EVENTS if is_slack else MEMORY_EVENTS[:3]}
    form = NewEndpointForm(request.access, get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            endpoint, secret = endpoints.create_endpoint(request.access, **form.cleaned_data)
            if secret and endpoint.format == Endpoint.Format.JSON:
                return render_secret(request, "webhooks/secret.html", {"endpoint": endpoint, "secret": secret})
            show_toast(request, "Saved. Send a test to see it arrive." if secret else "This webhook was there already.")
            return redirect(links.build_url(request, "webhooks:webhook", endpoint.pk))
    return render(request, "webhooks/new.html", {"form": form})


@form_view
@requires_permission(Permission.SUBSCRIBE)
def detail(request: StaffRequest, pk: int) -> HttpResponse:
    endpoint = endpoints.get_endpoint(request.access, pk)
    if request.method == "POST":
        show_toast(request, _apply_action(request.access, pk, request.POST))
        return redirect(links.get_current_url(request))
    deliveries = endpoint.deliveries.order_by("-pk")
    state = request.GET.get("state", "")
    if state not in ("", *Delivery.State.values):
        raise Invalid(f"`state` must be one of {', '.join(Delivery.State.values)}.")
    deliveries = deliveries.filter(state=state) if state else deliveries
    before = get_number_cursor(request)
    rows, next_cursor = take_page(
        deliveries.filter(pk__lt=before) if before else deliveries, lambda delivery: delivery.pk
    )
    context = {"endpoint": endpoint, "rows": rows, "pager": build_pager(request, next_cursor), "state": state}
    context |= {"states": Delivery.State.choices, "is_orphaned": not endpoints.has_working_agent(endpoint)}
    context["is_sending"] = any(row.due_at and not (row.attempts or row.fault) for row in rows[:5])
    partial = "#deliveries" if is_htmx_target(request, "deliveries") else ""
    return render(request, f"webhooks/detail.html{partial}", context)


@form_view
@requires_permission(Permission.SUBSCRIBE)
def settings(request: StaffRequest, pk: int) -> HttpResponse:
    endpoint = endpoints.get_endpoint(request.access, pk)
    if request.POST.get("act") == "delete":
        endpoints.delete_endpoint(request.access, pk)
        show_toast(request, "The webhook is deleted.")
        return redirect(links.build_url(request, "webhooks:webhooks"))
    form = EndpointForm(get_post_data(request), initial=vars(endpoint))
    if form.is_valid():
        with show_errors_on(form):
            values = {name: value for name, value in form.cleaned_data.items() if value or name != "url"}
            endpoints.update_endpoint(request.access, pk, values)
            show_toast(request, "Saved.")
            return redirect(links.build_url(request, "webhooks:webhook", pk))
    return render(request, "webhooks/settings.html", {"endpoint": endpoint, "form": form})


@require_POST
@requires_permission(Permission.SUBSCRIBE)
@shown_once(WEBHOOK_SECRET, onward="webhooks:webhook", with_pk=True)
def rotate(request: StaffRequest, pk: int) -> HttpResponse:
    secret = endpoints.rotate_secret(request.access, pk, at_once="at_once" in request.POST)
    context = {"endpoint": endpoints.get_endpoint(request.access, pk), "secret": secret}
    return render_secret(request, "webhooks/secret.html", context)


def _apply_action(access: Access, pk: int, data: QueryDict) -> str:
    if links.is_row_number(data.get("resend", "")):
        endpoints.resend(access, pk, int(str(data["resend"])))
        return "It will be sent again in a moment."
    match data.get("act"):
        case "test":
            endpoints.send_test(access, pk)
            return "A test is on its way."
        case "on" | "off" as act:
            endpoints.update_endpoint(access, pk, {"is_active": act == "on"})
            return f"The webhook is {act}."
    raise Invalid("Nothing was done, since the form did not say what to do.")
