"""What staff do to one memory. A form fills the detail pane or, without JavaScript, a page of its own."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.contract import Status
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast, wants
from memadmin.memories import hooks
from memadmin.memories.forms import AddForm, CorrectionForm, PurgeForm, RevertForm
from memadmin.memories.read import staff_reads
from memadmin.memories.write import edits, memory_locks, repeats, trash
from memadmin.memories.write.reasons import NO_REASON, UNTRUE
from memadmin.tenants.middleware import StaffRequest, needs

PENDING_DELETE = "The delete is pending at Mem0. The memory moves to the trash once Mem0 confirms it."
_ADDED = {
    Status.DONE: "Memory added.",
    Status.RENEWED: "That was already remembered, so the stored memory was updated.",
    Status.EXISTS: "That is already remembered.",
}


def pane(request: StaffRequest, template: str, **context: Any) -> HttpResponse:
    context |= {"back": _back(request), "pane": template}
    return render(request, template if wants(request, "detail") else "memories/alone.html", context)


@require_safe
@needs(Permission.READ)
def detail(request: StaffRequest, handle: str) -> HttpResponse:
    return pane(request, "memories/detail.html", detail=staff_reads.detail(request.access, handle))


@form_view
@needs(Permission.WRITE)
def add(request: StaffRequest) -> HttpResponse:
    initial = {"tenant": request.tenant.path} if request.tenant else {}
    if digest := request.GET.get("person"):
        person, home = staff_reads.person(request.access, digest, Permission.WRITE)
        initial = {"tenant": home.path, "user_id": person.user_id, "app_id": "" if home.app_id else person.app_id}
    form = AddForm(request.access, bound(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            [outcome] = edits.add(request.access, form.cleaned_data["tenant"], [form.row()])
            toast(request, f"{_ADDED[outcome.status]} {repeats.explain(outcome)}".strip())
            return redirect(links.changed(_back(request), open=outcome.memory.handle))
    return pane(request, "memories/add.html", form=form)


@form_view
@needs(Permission.WRITE)
def correct(request: StaffRequest, handle: str) -> HttpResponse:
    shown = staff_reads.detail(request.access, handle, Permission.WRITE)
    memory = shown.shown.memory
    form = CorrectionForm(memory, bound(request))
    conflict = form.is_valid() and form.cleaned_data["seen"] != memory.fingerprint
    if conflict:
        form = form.rebased(memory)
    elif form.is_valid() and shown.trashed:
        form.add_error(None, "This memory is now in the trash. Restore it in another tab, then save again here.")
    elif form.is_valid():
        with errors_on(form):
            edits.correct(request.access, handle, form.edits(), reason=form.why(), seen=form.cleaned_data["seen"])
            toast(request, with_report("Corrected. Agents get the new version from now on.", handle))
            return redirect(links.changed(_back(request), open=handle))
    return pane(request, "memories/correct.html", form=form, detail=shown, conflict=conflict)


@require_POST
@needs(Permission.WRITE)
def revert(request: StaffRequest, handle: str) -> HttpResponse:
    form = RevertForm(request.GET.dict() | request.POST.dict())  # A toast's Undo has only an address to say it in.
    if not form.is_valid():
        raise Invalid("Choose a revision to go back to.")
    edits.revert(request.access, handle, **form.cleaned_data)
    toast(request, f"Went back to revision {form.cleaned_data['number']}.")
    return redirect(links.changed(_back(request), open=handle))


@require_POST
@needs(Permission.WRITE)
def lock(request: StaffRequest, handle: str, *, locked: bool) -> HttpResponse:
    memory_locks.set_locked(request.access, handle, locked=locked)
    toast(request, "Locked." if locked else "Unlocked. Agents can change it again.")
    return redirect(links.changed(_back(request), open=handle))


@require_POST
@needs(Permission.DELETE)
def delete(request: StaffRequest, handle: str, *, wrong: bool = False) -> HttpResponse:
    deleted = trash.delete(request.access, handle, reason=UNTRUE if wrong else NO_REASON)
    if deleted.status is Status.PENDING:
        toast(request, PENDING_DELETE)
    else:
        done = "Retracted. If an agent writes it again, it is held for review." if wrong else "Moved to the trash."
        toast(
            request,
            with_report(done, deleted.memory.handle) if wrong else done,
            undo=links.href(request, "memories:restore", deleted.memory.handle),
        )
    return redirect(links.changed(_back(request), open=None))


@require_POST
@needs(Permission.DELETE)
def restore(request: StaffRequest, handle: str) -> HttpResponse:
    memory = trash.restore(request.access, handle)
    toast(request, "Restored.")
    return redirect(links.changed(_back(request), open=memory.handle))


@form_view
@needs(Permission.PURGE)
def purge(request: StaffRequest, handle: str) -> HttpResponse:
    form = PurgeForm(bound(request))
    if form.is_valid():
        trash.purge(request.access, handle)
        toast(request, "Deleted for good, with its revisions.")
        return redirect(links.changed(_back(request), open=None))
    shown = staff_reads.trashed_detail(request.access, handle, Permission.PURGE)
    return pane(request, "memories/purge.html", form=form, detail=shown)


def with_report(done: str, handle: str) -> str:
    """Return the message with what followed from the act, such as the removal of other copies."""
    return f"{done} {hooks.report(handle)}".strip()


def _back(request: StaffRequest) -> str:
    return links.back(request, links.href(request, "memories:memories"))
