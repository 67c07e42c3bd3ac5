"""The pages that a person sees. They use no script, and no cookie that a frame would need."""

import json
import secrets
from io import BytesIO

from django.conf import settings
from django.http import FileResponse, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_GET, require_safe

from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.core.web.forms import form_view, get_post_data
from memadmin.core.web.links import replace_params
from memadmin.core.web.pagination import build_pager, get_cursor
from memadmin.privacy.access.models import FORMATS
from memadmin.privacy.portal import own_memories, own_requests, readable_export, tokens, visits
from memadmin.privacy.portal.forms import OwnCorrectionForm, OwnErasureForm, OwnSearchForm
from memadmin.privacy.portal.pages import (
    COOKIE,
    PortalRequest,
    describe_problem,
    portal_page,
    render_page,
    resume_session,
    session_page,
)
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.portal_settings import PortalAct

Kind = PrivacyRequest.Kind

# They are named in `?done=`, since a frame may have no cookie to carry one.
_OUTCOMES = {
    "corrected": gettext_lazy("Corrected. We use the new text from now on."),
    "forgotten": gettext_lazy("Forgotten. We no longer use it."),
    "leaving": gettext_lazy("We are removing it. That can take a few minutes."),
}


@portal_page
@form_view
def link(request: PortalRequest) -> HttpResponse:
    """Show a link's page. Only its button spends the link, since chat apps and mail scanners open links too."""
    cookie = request.COOKIES.get(COOKIE, "")
    if request.method == "POST":
        nonce = request.POST.get("nonce", "")
        return redirect("portal:portal", visits.open_session(request.home, request.token, cookie=cookie, nonce=nonce))
    visits.find_link(request.home, request.token)
    response = render_page(request, "link.html", nonce=secrets.token_hex(16))
    if not cookie:
        is_secure = settings.SESSION_COOKIE_SECURE
        response.set_cookie(COOKIE, secrets.token_hex(), path="/me/", secure=is_secure, httponly=True, samesite="Lax")
    return response


@session_page
@require_safe
def memories(request: PortalRequest) -> HttpResponse:
    form = OwnSearchForm(request.GET)
    if not form.is_valid():
        raise Invalid("The search is not valid.")
    visitor = request.visitor
    page = own_memories.list_memories(visitor, text=form.cleaned_data["q"], cursor=get_cursor(request))
    pager = build_pager(request, page.next_cursor)
    return render_page(
        request,
        "memories.html",
        page=page,
        query=form.cleaned_data["q"],
        previous=replace_params(pager.previous, done=None),
        next=replace_params(pager.next, done=None),
        outcome=_OUTCOMES.get(request.GET.get("done", "")),
        paused=own_memories.is_paused(visitor),
        erasure=own_requests.get_own_request(visitor, Kind.ERASURE),
    )


@session_page
@form_view
def correct(request: PortalRequest, handle: str) -> HttpResponse:
    request.visitor.require(PortalAct.CORRECT)
    memory = own_memories.get_memory(request.visitor, handle)
    form = OwnCorrectionForm(get_post_data(request), text=memory.text, seen=memory.fingerprint)
    if form.is_valid():
        try:
            own_memories.correct_memory(request.visitor, handle, **form.cleaned_data)
        except (Invalid, Conflict, Unavailable) as problem:
            form.add_error("text", describe_problem(request, problem))
            form.data = {**request.POST.dict(), "seen": memory.fingerprint}  # The page shows what it says now.
        else:
            return _go_to(request, "portal:portal", done="corrected")
    return render_page(request, "correct.html", memory=memory, form=form)


@session_page
@form_view
def forget(request: PortalRequest, handle: str) -> HttpResponse:
    if request.method == "POST":
        is_confirmed = own_memories.forget_memory(request.visitor, handle)
        return _go_to(request, "portal:portal", done="forgotten" if is_confirmed else "leaving")
    request.visitor.require(PortalAct.FORGET)
    return render_page(request, "forget.html", memory=own_memories.get_memory(request.visitor, handle))


@session_page
@require_safe
def choices(request: PortalRequest) -> HttpResponse:
    visitor = request.visitor
    return render_page(
        request,
        "choices.html",
        paused=own_memories.is_paused(visitor),
        copy=own_requests.get_own_request(visitor, Kind.ACCESS),
        erasure=own_requests.get_own_request(visitor, Kind.ERASURE),
    )


@session_page
@form_view
def pause(request: PortalRequest) -> HttpResponse:
    if request.method == "POST":
        own_memories.set_paused(request.visitor, paused="resume" not in request.POST)
    return _go_to(request, "portal:portal_choices")


@session_page
@form_view
def export(request: PortalRequest) -> HttpResponse:
    if request.method == "POST":
        own_requests.ask_for_export(request.visitor)
    return _go_to(request, "portal:portal_choices")


@session_page
@require_GET
def download(request: PortalRequest, format: str) -> FileResponse:
    file = own_requests.open_export(request.visitor, "json" if format == "html" else format)
    if format == "html":  # The export's own page is in English, and in staff's words.
        with file:
            file = BytesIO(
                render_page(request, "export.html", **readable_export.describe_export(json.load(file))).content
            )
    return FileResponse(file, as_attachment=True, filename=f"my-data.{format}", content_type=FORMATS[format])


@portal_page
@form_view
def erase(request: PortalRequest) -> HttpResponse:
    try:
        resume_session(request)
        visitor = request.visitor
        visitor.require(PortalAct.ERASE)
        form = OwnErasureForm(get_post_data(request))
        if not form.is_valid():
            token = tokens.make_person_token(request.token, visitor.find_person().digest)
            paused = own_memories.is_paused(visitor)
            return render_page(request, "erase.html", form=form, person_token=token, paused=paused)
        raised = own_requests.ask_for_erasure(visitor)
    except visits.VisitOver:  # The first of two taps ends the session.
        digest = tokens.read_person_token(request.token, request.POST.get("person", ""))
        raised = own_requests.get_just_raised_erasure(request.home, digest)
    return redirect("portal:portal_confirmation", tokens.make_request_token(request.home, raised.pk))


@portal_page
@require_safe
def confirmation(request: PortalRequest) -> HttpResponse:
    """Confirm that an erasure was asked for. It names nobody, and stays the same whatever becomes of the request."""
    raised = own_requests.get_confirmed_request(request.home, request.request_id)
    return render_page(request, "confirmation.html", raised=raised)


@session_page
@form_view
def close(request: PortalRequest) -> HttpResponse:
    if request.method == "POST":
        visits.close_session(request.visitor)
    return _go_to(request, "portal:portal")


@portal_page
def unknown(request: PortalRequest) -> HttpResponse:
    raise visits.VisitOver


def _go_to(request: PortalRequest, route: str, **query: str) -> HttpResponse:
    return HttpResponseRedirect(replace_params(reverse(route, args=[request.token]), **query))
