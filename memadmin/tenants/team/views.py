"""The Staff pages. They find things in the chosen tenant, and act with all of the viewer's permissions."""

from itertools import groupby

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Permission
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Membership, Staff, Tenant, get_parts
from memadmin.tenants.one_time_secrets import INVITATION, RESET_LINK, render_secret, shown_once
from memadmin.tenants.permissions import get_access
from memadmin.tenants.roles import SUMMARIES, Role
from memadmin.tenants.signin import totp
from memadmin.tenants.signin.links import issue_link, issue_reset
from memadmin.tenants.sso import vouching
from memadmin.tenants.team import invitations, members, remaining_access
from memadmin.tenants.team.forms import TENANT_ROLES, InviteForm, RoleForm


@requires_permission(Permission.MANAGE)
@form_view
@shown_once(INVITATION, onward="team:staff")
def staff_list(request: StaffRequest) -> HttpResponse:
    form = InviteForm(request.access, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            role, tenant = form.get_choice()
            return _invite(request, tenant, form.cleaned_data["email"], role)
    memberships = members.list_memberships(request.access)
    people = Staff.objects.filter(pk__in=memberships.values("staff")).order_by("email", "pk")
    page, pager = paginate(request, people)
    invited, invited_pager = paginate(request, invitations.list_invitations(request.access), "invited_after")
    by_staff = groupby(memberships.filter(staff__in=page), lambda membership: membership.staff)
    context = {
        "form": form,
        "mails": settings.SENDS_MAIL,
        "roles": SUMMARIES.items(),
        "members": [(staff, list(roles)) for staff, roles in by_staff],
        "pager": pager,
        "invitations": invited,
        "invited_pager": invited_pager,
        "inherited": request.tenant and any(parent.require_totp for parent in request.tenant.lineage[:-1]),
        "is_operator": request.access.allows(Permission.MANAGE, ()),
        "binds_operators": settings.REQUIRE_OPERATOR_TOTP,
        "sets_rule": request.tenant and request.access.allows(Permission.MANAGE, request.tenant.parts),
    }
    return render(request, "staff/list.html", context)


@requires_permission(Permission.MANAGE)
@require_POST
@shown_once(INVITATION, onward="team:staff")
def answer_invitation(request: StaffRequest, pk: int) -> HttpResponse:
    invitation = invitations.get_invitation(request.access, pk)
    if "again" in request.POST:
        return _invite(request, invitation.tenant, invitation.email, Role(invitation.role))
    invitations.withdraw(request.full_access, invitation)
    messages.success(request, "The invitation is withdrawn.")
    return redirect(links.build_url(request, "team:staff"))


@requires_permission(Permission.MANAGE)
@require_POST
def totp_rule(request: StaffRequest) -> HttpResponse:
    if not request.tenant:
        raise Invalid("Choose a tenant in the switcher first.")
    tree.configure(request.access, request.tenant, {"require_totp": "require" in request.POST})
    return redirect(links.build_url(request, "team:staff"))


@requires_permission(Permission.MANAGE)
@form_view
@shown_once(RESET_LINK, onward="team:member", with_pk=True)
def member(request: StaffRequest, pk: int) -> HttpResponse:
    access = request.full_access
    staff, roles = members.get_member(request.access, pk)
    action = request.POST.get("act")
    form = RoleForm(request.access, request.POST if action == "add" else None)
    may_reset_account = staff != request.user and members.may_reset(access, staff)
    context = {"member": staff, "held": roles, "form": form, "choices": TENANT_ROLES, "keeper": may_reset_account}
    context |= {"identities": members.list_identities(access, staff), "maps_groups": _may_have_groups(staff)}
    context["other_roles"] = [role for role in _find_remaining(request, staff).roles if role not in roles]
    needs_sso = not all(vouching.counts_in_session(role, None) for role in roles)
    context["may_let_in"] = needs_sso and access.allows(Permission.MANAGE, ())
    try:
        if action == "reset":
            context |= {"link": issue_reset(access, staff), "link_label": "Reset link"}
            return render_secret(request, "staff/member.html", context)
        if action == "let_in":
            context |= {"link": issue_link(access, staff), "link_label": "Sign-in link"}
            return render_secret(request, "staff/member.html", context)
        if action and (action != "add" or form.is_valid()):
            messages.success(request, _apply_action(request, staff, roles, form))
            return redirect(_get_next_page(request, staff))
    except (Conflict, Invalid) as refusal:
        context["refusal"] = str(refusal)
    return render(request, "staff/member.html", context)


@requires_permission(Permission.MANAGE)
@require_safe
def removed_member(request: StaffRequest, pk: int) -> HttpResponse:
    """Say what access is left, which is read afresh on each visit."""
    staff = remaining_access.get_former_member(request.access, pk)
    return render(
        request,
        "staff/removed.html",
        {"member": staff, "leftovers": _find_remaining(request, staff), "maps_groups": _may_have_groups(staff)},
    )


def _may_have_groups(staff: Staff) -> bool:
    return any(identity.provider.group_roles for identity in staff.identities.select_related("provider"))


def _find_remaining(request: StaffRequest, staff: Staff) -> remaining_access.RemainingAccess:
    paths = request.access.paths(Permission.MANAGE)
    return remaining_access.find_remaining_access(request.full_access, staff.email, paths=paths)


def _apply_action(request: StaffRequest, staff: Staff, roles: list[Membership], form: RoleForm) -> str:
    access = request.full_access
    action = request.POST["act"]
    if action == "add":
        role, tenant = form.get_choice()
        members.add_role(access, staff, role=role, tenant=tenant)
        return "The role is added."
    if action == "reset_totp":
        totp.reset(access, staff)
        return "Their two-step sign-in is off, and their sessions are ended."
    if action == "unlink_sso":
        members.require_may_reset(access, staff)
        members.unlink_identities(access, staff)
        return "Unlinked, and their sessions are ended. Whoever has their address at the provider is linked next."
    if action == "remove_all":
        members.remove_memberships(access, roles)
        return "The role is removed." if len(roles) == 1 else f"{len(roles)} roles are removed."
    chosen = next((membership for membership in roles if str(membership.pk) == request.POST.get("held")), None)
    if not chosen:
        raise NotFound("They no longer have that role.")
    if action == "remove":
        members.remove_memberships(access, [chosen])
        return "The role is removed."
    if request.POST.get("role") not in Role.values:
        raise Invalid("Choose a role.")
    members.change_role(access, chosen, Role(request.POST["role"]))
    return "The role is changed."


def _get_next_page(request: StaffRequest, staff: Staff) -> str:
    access = request.access
    if staff == request.user:  # Someone who changed their own roles may no longer see this section.
        access = hosts.restrict_to_host(request, get_access(staff)).within(get_parts(request.tenant))
        if not access.allows(Permission.MANAGE):
            return links.build_url(request, "site:home", at=None)
    if members.list_memberships(access).filter(staff=staff).exists():
        return links.get_current_url(request)
    return links.build_url(request, "team:removed_member", staff.pk)


def _invite(request: StaffRequest, tenant: Tenant | None, email: str, role: Role) -> HttpResponse:
    invited = invitations.invite(request.full_access, tenant, email, role)
    if invited.link:
        return render_secret(request, "staff/invited.html", {"invited": invited})
    messages.success(request, "The invitation is on its way.")
    return redirect(links.build_url(request, "team:staff"))
