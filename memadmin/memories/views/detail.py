"""Lets staff act on one memory. A form fills the detail pane or, without JavaScript, a page of its own."""

from dataclasses import replace
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.text import slugify
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.contract import Status
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.memories import hooks
from memadmin.memories.forms import AddMemoryForm, CorrectionForm, DismissalForm, PurgeForm, ReplacementForm, RevertForm
from memadmin.memories.read import staff_reads
from memadmin.memories.remote import notices
from memadmin.memories.write import edits, repeats, supersessions, trash
from memadmin.memories.write.reasons import NO_REASON, UNTRUE
from memadmin.tenants.middleware import StaffRequest, requires_permission

PENDING_DELETE = "The delete is pending at Mem0. The memory moves to the trash once Mem0 confirms it."
_ADD_MESSAGES = {
    Status.DONE: "Memory added.",
    Status.RENEWED: "That was already remembered, so the stored memory was updated.",
    Status.EXISTS: "That is already remembered.",
}


def render_pane(request: StaffRequest, template: str, **context: Any) -> HttpResponse:
    context |= {"back": _get_back_url(request), "pane": template}
    return render(request, template if is_htmx_target(request, "detail") else "memories/alone.html", context)


@require_safe
@requires_permission(Permission.READ)
def detail(request: StaffRequest, handle: str) -> HttpResponse:
    return render_pane(request, "memories/detail.html", detail=staff_reads.get_detail(request.access, handle))


@form_view
@requires_permission(Permission.WRITE)
def add(request: StaffRequest) -> HttpResponse:
    initial = {"tenant": request.tenant.path} if request.tenant else {}
    if request.GET.get("person"):
        person, home = staff_reads.get_person(request.access, request.GET["person"], Permission.WRITE)
        initial = {"tenant": home.path, "user_id": person.user_id, "app_id": "" if home.app_id else person.app_id}
    form = AddMemoryForm(request.access, get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            [outcome] = edits.add_memories(request.access, form.cleaned_data["tenant"], [form.build_row()])
            message = f"{_ADD_MESSAGES[outcome.status]} {repeats.explain_unapplied(outcome)}".strip()
            return _finish(request, message, outcome.memory.handle)
    return render_pane(request, "memories/add.html", form=form)


@form_view
@requires_permission(Permission.WRITE)
def correct(request: StaffRequest, handle: str) -> HttpResponse:
    detail = staff_reads.get_detail(request.access, handle, Permission.WRITE)
    memory = detail.shown.memory
    form = CorrectionForm(memory, get_post_data(request))
    form.initial["ticket"] = links.get_ticket(request)
    row_id = slugify(request.htmx.target or "")
    in_place = row_id.startswith("belief-")  # In a row of a person's page.
    conflict = form.is_valid() and form.cleaned_data["seen"] != memory.fingerprint
    if conflict:
        form = form.rebase(memory)
    elif form.is_valid() and detail.trashed:
        form.add_error(None, "This memory is now in the trash. Restore it in another tab, then save again here.")
    elif form.is_valid():
        with show_errors_on(form):
            seen = form.cleaned_data["seen"]
            edits.correct_memory(request.access, handle, form.get_edits(), reason=form.get_reason(), seen=seen)
            message = append_report("Corrected. Agents get the new version from now on.", handle)
            return _finish(request, message, None if in_place else handle)
    if in_place:
        form.auto_id = f"{row_id}-%s"  # Several rows may be open at once.
        context = {"form": form, "detail": detail, "conflict": conflict, "back": _get_back_url(request)}
        return render(request, "memories/correct.html", context | {"in_place": True})
    return render_pane(request, "memories/correct.html", form=form, detail=detail, conflict=conflict)


@require_POST
@requires_permission(Permission.WRITE)
def revert(request: StaffRequest, handle: str) -> HttpResponse:
    form = RevertForm(request.GET.dict() | request.POST.dict())  # A toast's Undo has only an address to say it in.
    if not form.is_valid():
        raise Invalid("Choose a revision to go back to.")
    edits.revert_memory(request.access, handle, **form.cleaned_data)
    return _finish(request, f"Went back to revision {form.cleaned_data['number']}.", handle)


@require_POST
@requires_permission(Permission.WRITE)
def lock(request: StaffRequest, handle: str, *, locked: bool) -> HttpResponse:
    edits.set_locked(request.access, handle, locked=locked)
    return _finish(request, "Locked." if locked else "Unlocked. Agents can change it again.", handle)


@form_view
@requires_permission(Permission.WRITE)
def supersede(request: StaffRequest, handle: str) -> HttpResponse:
    detail = staff_reads.get_detail(request.access, handle, Permission.WRITE)
    choices = staff_reads.list_possible_replacements(request.access, detail.shown.memory, request.GET.get("q", ""))
    form = ReplacementForm(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            supersessions.mark_superseded(request.access, handle, replacement=form.cleaned_data["replacement"])
            undo = links.build_url(request, "memories:reinstate", handle)
            return _finish(request, "Superseded. Prompts leave it out from now on.", handle, undo=undo)
    return render_pane(request, "memories/supersede.html", form=form, detail=detail, choices=choices)


@require_POST
@requires_permission(Permission.WRITE)
def reinstate(request: StaffRequest, handle: str) -> HttpResponse:
    supersessions.unmark_superseded(request.access, handle)
    return _finish(request, "It is current again, and only staff can supersede it.", handle)


@require_POST
@requires_permission(Permission.DELETE)
def delete(request: StaffRequest, handle: str, *, wrong: bool = False) -> HttpResponse:
    reason = replace(UNTRUE if wrong else NO_REASON, ticket=links.get_ticket(request))
    deleted = trash.delete_memory(request.access, handle, reason=reason)
    if deleted.status is Status.PENDING:
        return _finish(request, PENDING_DELETE)
    message = "Moved to the trash."
    if wrong:
        message = append_report(
            "Retracted. If an agent writes it again, it is withheld for review.", deleted.memory.handle
        )
    return _finish(request, message, undo=links.build_url(request, "memories:restore", deleted.memory.handle))


@require_POST
@requires_permission(Permission.DELETE)
def restore(request: StaffRequest, handle: str) -> HttpResponse:
    memory = trash.restore_memory(request.access, handle)
    return _finish(request, "Restored.", memory.handle)


@form_view
@requires_permission(Permission.PURGE)
def purge(request: StaffRequest, handle: str) -> HttpResponse:
    form = PurgeForm(get_post_data(request))
    if form.is_valid():
        trash.purge_memory(request.access, handle)
        return _finish(request, "Deleted for good, with its revisions.")
    detail = staff_reads.get_trashed_detail(request.access, handle, Permission.PURGE)
    return render_pane(request, "memories/purge.html", form=form, detail=detail)


@require_POST
@requires_permission(Permission.WRITE)
def dismiss_notices(request: StaffRequest) -> HttpResponse:
    """Dismiss the notices of how changes at Mem0 ended."""
    form = DismissalForm(request.POST)
    if not form.is_valid():
        raise Invalid("Reload the page, and dismiss the notice again.")
    data = form.cleaned_data
    notices.dismiss_notices(request.access, until=data["until"], pk=data["notice"], person=data["person"])
    return redirect(_get_back_url(request))


def append_report(message: str, handle: str) -> str:
    """Return the message with what followed from the act, such as the removal of other copies."""
    return f"{message} {hooks.describe_follow_ups(handle)}".strip()


def _finish(request: StaffRequest, message: str, handle: str | None = None, *, undo: str = "") -> HttpResponse:
    """Show the message, and go back to the list with this memory open, or with none."""
    show_toast(request, message, undo=undo)
    return redirect(links.replace_params(_get_back_url(request), open=handle))


def _get_back_url(request: StaffRequest) -> str:
    return links.get_back_url(request, links.build_url(request, "memories:memories"))
