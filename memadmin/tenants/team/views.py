"""The Staff pages. They find things in the chosen tenant, and act with all that the viewer holds."""

from itertools import groupby

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Permission
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.pagination import paginate
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.models import Membership, Staff
from memadmin.tenants.one_time_secrets import INVITATION, RESET_LINK, render_secret, shown_once
from memadmin.tenants.permissions import access_for
from memadmin.tenants.roles import SUMMARIES, Role
from memadmin.tenants.signin import totp
from memadmin.tenants.signin.links import issue_reset
from memadmin.tenants.team import invitations, members, remaining_access
from memadmin.tenants.team.forms import TENANT_ROLES, InviteForm, RoleForm


@needs(Permission.MANAGE)
@form_view
@shown_once(INVITATION, onward="team:staff")
def staff_list(request: StaffRequest) -> HttpResponse:
    form = InviteForm(request.access, bound(request))
    if form.is_valid():
        with errors_on(form):
            role, tenant = form.chosen()
            return _sent(request, invitations.invite(request.full_access, tenant, form.cleaned_data["email"], role))
    held = members.memberships(request.access)
    people = Staff.objects.filter(pk__in=held.values("staff")).order_by("email", "pk")
    shown, pager = paginate(request, people)
    context = {
        "form": form,
        "mails": settings.SENDS_MAIL,
        "roles": SUMMARIES.items(),
        "members": [(who, list(roles)) for who, roles in groupby(held.filter(staff__in=shown), _holder)],
        "pager": pager,
        "invitations": invitations.waiting(request.access),
        "inherited": request.tenant and any(above.require_totp for above in request.tenant.lineage[:-1]),
        "sets_rule": request.tenant and request.access.allows(Permission.MANAGE, request.tenant.parts),
    }
    return render(request, "staff/list.html", context)


@needs(Permission.MANAGE)
@require_POST
@shown_once(INVITATION, onward="team:staff")
def answer_invitation(request: StaffRequest, pk: int) -> HttpResponse:
    found = invitations.get_invitation(request.access, pk)
    if "again" in request.POST:
        return _sent(request, invitations.invite(request.full_access, found.tenant, found.email, Role(found.role)))
    invitations.withdraw(request.full_access, found)
    messages.success(request, "The invitation is withdrawn.")
    return redirect(links.href(request, "team:staff"))


@needs(Permission.MANAGE)
@require_POST
def totp_rule(request: StaffRequest) -> HttpResponse:
    if not request.tenant:
        raise Invalid("Choose a tenant in the switcher first.")
    tree.configure(request.access, request.tenant, {"require_totp": "require" in request.POST})
    return redirect(links.href(request, "team:staff"))


@needs(Permission.MANAGE)
@form_view
@shown_once(RESET_LINK, onward="team:member", with_pk=True)
def member(request: StaffRequest, pk: int) -> HttpResponse:
    access = request.full_access
    who, held = members.get_member(request.access, pk)
    act = request.POST.get("act")
    form = RoleForm(request.access, request.POST if act == "add" else None)
    keeper = who != request.user and members.is_keeper(access, who)
    context = {"member": who, "held": held, "form": form, "choices": TENANT_ROLES, "keeper": keeper}
    context["other_roles"] = [role for role in _leftovers(request, who).roles if role not in held]
    try:
        if act == "reset":
            return render_secret(request, "staff/member.html", context | {"link": issue_reset(access, who)})
        if act and (act != "add" or form.is_valid()):
            messages.success(request, _carry_out(request, who, held, form))
            return redirect(_page_after(request, who))
    except (Conflict, Invalid) as refusal:
        context["refusal"] = str(refusal)
    return render(request, "staff/member.html", context)


@needs(Permission.MANAGE)
@require_safe
def removed(request: StaffRequest, pk: int) -> HttpResponse:
    """Say what access is left, which is read afresh on each visit."""
    who = remaining_access.get_former_member(request.access, pk)
    return render(request, "staff/removed.html", {"member": who, "leftovers": _leftovers(request, who)})


def _leftovers(request: StaffRequest, who: Staff) -> remaining_access.Leftovers:
    return remaining_access.find(request.full_access, who.email, here=request.access.paths(Permission.MANAGE))


def _carry_out(request: StaffRequest, who: Staff, held: list[Membership], form: RoleForm) -> str:
    access, act = request.full_access, request.POST["act"]
    if act == "add":
        role, tenant = form.chosen()
        members.add_role(access, who, role=role, tenant=tenant)
        return "The role is added."
    if act == "reset_totp":
        totp.reset(access, who)
        return "Their two-step sign-in is off, and their sessions are ended."
    if act == "remove_all":
        members.remove(access, held)
        return "The role is removed." if len(held) == 1 else f"{len(held)} roles are removed."
    chosen = next((membership for membership in held if str(membership.pk) == request.POST.get("held")), None)
    if not chosen:
        raise NotFound("They no longer hold that role.")
    if act == "remove":
        members.remove(access, [chosen])
        return "The role is removed."
    if request.POST.get("role") not in Role.values:
        raise Invalid("Choose a role.")
    members.change_role(access, chosen, Role(request.POST["role"]))
    return "The role is changed."


def _page_after(request: StaffRequest, who: Staff) -> str:
    access = request.access
    if who == request.user:  # Someone who changed their own roles may no longer see this section.
        access = hosts.confine(request, access_for(who)).within(request.tenant.parts if request.tenant else ())
        if not access.allows(Permission.MANAGE):
            return links.href(request, "site:home", at=None)
    if members.memberships(access).filter(staff=who).exists():
        return links.here(request)
    return links.href(request, "team:removed_member", who.pk)


def _sent(request: StaffRequest, invited: invitations.Invited) -> HttpResponse:
    if invited.link:
        return render_secret(request, "staff/invited.html", {"invited": invited})
    messages.success(request, "The invitation is on its way.")
    return redirect(links.href(request, "team:staff"))


def _holder(membership: Membership) -> Staff:
    return membership.staff
