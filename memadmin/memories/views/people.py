"""Shows the list of people, and each one's page."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.contract import Count
from memadmin.backends.filters import all_of
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import build_pager, get_cursor
from memadmin.core.web.responses import render_list, show_toast
from memadmin.memories import people_index
from memadmin.memories.filter_forms import SearchBoxForm, TimelineFilters
from memadmin.memories.forms import AliasForm, PeopleKeysForm, PersonDetailsForm
from memadmin.memories.read import dossiers, search, staff_reads
from memadmin.memories.read.dossiers import PersonDossier
from memadmin.memories.views.detail import render_pane
from memadmin.memories.views.empty_states import Remedy, suggest_remedies
from memadmin.memories.views.lists import render_with_detail, suggest_memory_search
from memadmin.people import aliases, directory, profiles
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.search import paginate_tenants


@require_safe
@requires_permission(Permission.READ)
def people(request: StaffRequest) -> HttpResponse:
    form = SearchBoxForm(request).require_valid()
    page = staff_reads.list_people(request.access, text=form.cleaned_data["q"], after=get_cursor(request))
    context = {"form": form, "page": page, "pager": build_pager(request, page.next_cursor)}
    if not (page.rows or page.gaps):
        context["remedies"] = suggest_remedies(
            request,
            form,
            lambda access, other: staff_reads.count_people(access, text=other.cleaned_data["q"]),
            elsewhere=suggest_memory_search(request, form.cleaned_data["q"]),
        )
    return render_list(request, "people/list.html", context)


@require_safe
@requires_permission(Permission.READ)
def go(request: StaffRequest) -> HttpResponse:
    """Open the person whom a help desk's ticket names."""
    text = request.GET.get("person", "").strip()
    if not text:
        raise Invalid("This link names nobody. Write it as /go?person=ID_OR_EMAIL.")
    page = staff_reads.find_people(request.access, text)
    if request.GET.get("ticket", "").strip() and not links.get_ticket(request):
        show_toast(request, "The link's ticket is left out. A ticket has a number and no spaces, such as SUP-1042.")
    if len(page.rows) == 1 and not page.gaps:
        return redirect(links.build_url(request, "memories:person", page.rows[0].person.digest))
    return render(request, "people/go.html", {"page": page, "text": text}, status=200 if page.rows else 404)


@require_safe
@requires_permission(Permission.READ)
def person(request: StaffRequest, digest: str) -> HttpResponse:
    def listing() -> dict[str, Any]:
        form = TimelineFilters(request).require_valid()
        where = form.build_filter() if form.wants_timeline else None
        dossier = dossiers.get_dossier(request.access, digest, where=where, cursor=get_cursor(request))
        pager = build_pager(request, dossier.timeline.next_cursor)
        remedies = [] if dossier.moments or dossier.timeline.gaps else _suggest_for_timeline(request, form, dossier)
        return {"form": form, "dossier": dossier, "pager": pager, "remedies": remedies}

    return render_with_detail(request, "people/person.html", listing, searchable=False)


@form_view
@requires_permission(Permission.WRITE)
def describe(request: StaffRequest, digest: str) -> HttpResponse:
    person, _ = staff_reads.get_person(request.access, digest, Permission.WRITE)
    seen = directory.hash_details(person)
    initial = {"name": person.typed_name, "email": person.typed_email, "seen": seen}
    form = PersonDetailsForm(get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            profiles.update_details(request.access, digest, **form.cleaned_data)
            show_toast(request, "Details saved.")
            return redirect(links.build_url(request, "memories:person", digest))
        form.data = {**request.POST.dict(), "seen": seen}  # They have been told, so a second save goes through.
    return render_pane(request, "people/describe.html", form=form, person=person)


@form_view
@requires_permission(Permission.WRITE)
def link(request: StaffRequest, digest: str) -> HttpResponse:
    """List a person's ids. A new one is posted twice: to see what it would join, and to join it."""
    person, _ = staff_reads.get_person(request.access, digest, Permission.WRITE)
    form = AliasForm(get_post_data(request))
    context = {}
    if form.is_valid():
        alias = form.cleaned_data["alias"]
        with show_errors_on(form):
            if request.POST.get("seen") == alias:
                aliases.link_alias(request.access, digest, alias)
                show_toast(request, "Linked. Agents now get one memory under these ids.")
                return redirect(links.build_url(request, "memories:person", person.digest))
            others, joining = staff_reads.preview_link(request.access, digest, alias)
            context = {"seen": alias, "others": others, "joining": joining}
    return render_pane(request, "people/aliases.html", form=form, person=person, **context)


@require_POST
@requires_permission(Permission.WRITE)
def unlink(request: StaffRequest, digest: str, alias: str) -> HttpResponse:
    aliases.unlink_alias(request.access, digest, alias)
    show_toast(request, "Unlinked. That id is a person of its own again.")
    return redirect(links.build_url(request, "memories:person", digest))


@form_view
@requires_permission(Permission.MANAGE)
def keys(request: StaffRequest) -> HttpResponse:
    tenant = request.tenant if request.tenant and request.tenant.parent else None
    form = PeopleKeysForm(get_post_data(request), initial=vars(tenant) if tenant else {})
    if tenant and form.is_valid():
        with show_errors_on(form):
            scan = people_index.configure_tenant(request.access, tenant, form.cleaned_data)
            message = "Saved. The memories already stored are being read now." if scan else "Nothing changed."
            show_toast(request, message)
            return redirect(links.build_url(request, "memories:people"))
    choices = select_accessible_tenants(request.access, Permission.MANAGE).exclude(parent=None)
    page = {} if tenant else paginate_tenants(request, choices)
    return render(request, "people/keys.html", page | {"form": form, "tenant": tenant})


def _suggest_for_timeline(request: StaffRequest, form: TimelineFilters, dossier: PersonDossier) -> list[Remedy]:
    by_person = search.build_people_filter([dossier.person, *dossier.aliases])

    def count(access: Access, changed: TimelineFilters) -> Count:
        query = search.SearchQuery(where=all_of(by_person, changed.build_filter()))
        return search.count_matches(access.within(dossier.home.parts), query)

    trash_url = links.build_url(request, "memories:trash", person=dossier.person.digest)
    in_trash = Remedy("Look in the trash", trash_url, Count(dossier.in_trash))
    return suggest_remedies(request, form, count, elsewhere=[in_trash])
