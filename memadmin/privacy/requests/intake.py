"""Takes a request in, records its owner, identity check, deadline and denial, and reminds owners of deadlines."""

import logging
from collections import defaultdict
from datetime import date

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.people import directory
from memadmin.privacy.requests import records, references, subjects
from memadmin.privacy.requests.models import SOON, PrivacyRequest, calculate_due_date, get_utc_today
from memadmin.tenants import emails, tree
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action

State = PrivacyRequest.State
logger = logging.getLogger(__name__)


def raise_request(
    access: Access,
    tenant: Tenant,
    user_id: str,
    *,
    kind: str,
    law: str,
    received_on: date,
    note: str = "",
    person: str = "",
    reference: str = "",
) -> PrivacyRequest:
    """Raise a request under an id or an email address or, given a `person`'s digest, about that person alone.

    Its owner is whoever raises it or, if they may not work on it, the tenant's first officer. `reference` is its name
    in another system: the same one again returns the same request.
    """
    access.require(Permission.REQUEST, tenant.parts)
    user_id = validation.clean_id(user_id, "user_id")
    note = validation.clean_text(note, "note") if note.strip() else ""
    require_past(received_on)
    if kind == PrivacyRequest.Kind.CORRECTION and not note:
        raise Invalid("Say what is wrong, and what it should be.", field="note")
    with locked(tenant.lock_path):
        tree.require_not_deleted(tenant)
        earlier = references.find_earlier(tenant, reference, kind=kind, user_id=user_id)
        if earlier:
            return earlier
        accessible = AccessibleTenants(access.within(tenant.parts), Permission.REQUEST)
        chosen = directory.get_person(accessible, person) if person else None
        officers = records.list_officers(tenant)
        owners = [staff for staff in officers if staff.actor == access.actor] or officers
        request = PrivacyRequest(
            tenant=tenant,
            kind=PrivacyRequest.Kind(kind),
            law=law,
            user_id=user_id,
            note=note,
            people=subjects.list_digests([chosen]) if chosen else subjects.find_possible_digests(accessible, user_id),
            chosen=[chosen.digest] if chosen else [],
            from_page=bool(person),
            owner=owners[0] if owners else None,
            received_on=received_on,
            due_on=calculate_due_date(law, received_on),
            raised_by=access.actor.ref,
        )
        references.set_reference(request, reference)
        records.save_request(access.actor, request, Action.PRIVACY_RAISED, kind=kind, law=law, due=str(request.due_on))
        return request


def require_past(received_on: date) -> None:
    if received_on > max(get_utc_today(), timezone.localdate()):
        raise Invalid("A request cannot be received in the future.", field="received_on")


@locked()
def assign_owner(access: Access, pk: int, *, owner: str) -> None:
    request = records.lock_request(access, pk, *PrivacyRequest.OPEN)
    staff = next((officer for officer in records.list_officers(request.tenant) if officer.email == owner), None)
    if not staff:
        raise Invalid("The owner must be a privacy officer or an admin of this tenant.", field="owner")
    request.owner = staff
    request.reminded_on = None
    records.save_request(access.actor, request, Action.PRIVACY_ASSIGNED, owner=staff.actor.ref)


@locked()
def verify_identity(access: Access, pk: int) -> None:
    """Record that the requester is who they say they are. Nothing runs before that."""
    request = records.lock_request(access, pk, State.RECEIVED)
    request.state = State.VERIFIED
    request.verified_by = access.actor.ref
    request.verified_at = timezone.now()
    records.save_request(access.actor, request, Action.PRIVACY_VERIFIED)


@locked()
def acknowledge_receipt(access: Access, pk: int) -> None:
    """Record that the requester has been told that their request arrived, as CCPA demands."""
    request = records.lock_request(access, pk, *State.values)
    if not request.acknowledged_at:
        request.acknowledged_at = timezone.now()
        records.save_request(access.actor, request, Action.PRIVACY_ACKNOWLEDGED)


@locked()
def extend_deadline(access: Access, pk: int) -> None:
    request = records.lock_request(access, pk, *PrivacyRequest.OPEN)
    if not request.extendable:
        raise Conflict("A request can be extended once, and only until its first due date.", code="not_extendable")
    request.due_on = request.extended_due_on
    request.extended_at = timezone.now()
    records.save_request(access.actor, request, Action.PRIVACY_EXTENDED, due=str(request.due_on))


def deny_request(access: Access, pk: int, *, reason: str) -> None:
    with records.lock_tenant_of(access, pk):
        request = records.lock_request(access, pk, State.RECEIVED, State.VERIFIED)
        if reason not in PrivacyRequest.Denial.values:
            raise Invalid("Choose the reason for the denial.", field="reason")
        records.end_request(access.actor, request, reason)


def send_reminders() -> None:
    """Email owners daily of requests due soon or overdue. If the owner may no longer work on one, tell all who may."""
    if not settings.SENDS_MAIL:
        return
    today = get_utc_today()
    waiting = PrivacyRequest.objects.filter(state__in=PrivacyRequest.OPEN)
    due = waiting.filter(due_on__lte=today + SOON).exclude(reminded_on=today)
    requests_by_staff: dict[Staff, list[PrivacyRequest]] = defaultdict(list)
    for request in due.select_related("tenant__parent__parent", "owner").order_by("due_on", "pk"):
        officers = records.list_officers(request.tenant)
        for staff in [officer for officer in officers if officer == request.owner] or officers:
            requests_by_staff[staff].append(request)
    for staff, requests in requests_by_staff.items():
        overdue = sum(request.overdue for request in requests)
        subject = f"Privacy requests: {overdue} overdue, {len(requests) - overdue} due soon"
        brand = appearance.get_shared_brand([request.tenant for request in requests])
        body = "\n".join(_format_reminder(request, hosts.get_staff_url(staff)) for request in requests)
        try:
            emails.send_email(brand, staff.email, subject, body)
        except Unavailable as failure:  # They are tried again in the next run.
            logger.warning("A reminder failed. %s", failure)
        else:
            for request in requests:  # One at a time, so that no row stays locked while another is waited for.
                PrivacyRequest.objects.filter(pk=request.pk).update(reminded_on=today)


def _format_reminder(request: PrivacyRequest, address: str) -> str:
    title = f"{request.reference} ({request.get_kind_display()}, {request.get_law_display()}, {request.tenant.path})"
    deadline = f"{'was' if request.overdue else 'is'} due on {request.due_on}"
    return f"{title} {deadline}.\n{address}{reverse('requests:request', args=[request.pk])}\n"
