"""Turns a person's wish for their data, or for an erasure, into a verified privacy request that runs by itself."""

from dataclasses import dataclass
from datetime import timedelta
from typing import IO

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.core.access import THE_PERSON, Access, Grant, Permission
from memadmin.core.errors import NotFound
from memadmin.memories import people_index
from memadmin.memories.stores import Stores
from memadmin.people.models import HIDES_DATA, Suppression
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.portal import visits
from memadmin.privacy.portal.models import Visit
from memadmin.privacy.portal.visits import Visitor
from memadmin.privacy.requests import automation, intake
from memadmin.privacy.requests.models import Law, PrivacyRequest, get_utc_today
from memadmin.tenants.models import Tenant
from memadmin.tenants.portal_settings import PortalAct

Kind = PrivacyRequest.Kind

DENIAL_SHOWN_FOR = timedelta(days=30)
EXPORTS_A_DAY = 3


@dataclass(frozen=True, repr=False)
class OwnRequest:
    """How a person's latest request of one kind stands. It never says what an open one is waiting for."""

    waiting: PrivacyRequest | None = None
    denied: PrivacyRequest | None = None
    export: AccessExport | None = None
    may_ask: bool = True


def get_request_access(visitor: Visitor) -> Access:
    """Return an access that is not confined to the person. Pass it only with their own digests or requests."""
    permissions = frozenset({Permission.REQUEST, Permission.PRIVACY, Permission.EXPORT})
    return Access(THE_PERSON, (Grant(visitor.home.parts, permissions),))


def get_own_request(visitor: Visitor, kind: Kind) -> OwnRequest:
    requests = _list_requests(visitor, kind)
    if not requests:
        return OwnRequest()
    latest = requests[0]
    if latest.state == PrivacyRequest.State.DENIED:
        is_recent = latest.closed_at and latest.closed_at > timezone.now() - DENIAL_SHOWN_FOR
        return OwnRequest(denied=latest if is_recent else None)
    export = latest.exports.first()
    if export and export.ready:
        recent = [request for request in requests if request.raised_at > timezone.now() - timedelta(days=1)]
        return OwnRequest(export=export, may_ask=len(recent) < EXPORTS_A_DAY)
    return OwnRequest(waiting=latest, may_ask=False) if latest.is_open else OwnRequest()


def ask_for_export(visitor: Visitor) -> None:
    _raise_request(visitor, Kind.ACCESS, PortalAct.DOWNLOAD)


def ask_for_erasure(visitor: Visitor) -> PrivacyRequest:
    request = _raise_request(visitor, Kind.ERASURE, PortalAct.ERASE)
    assert request
    return request


def open_export(visitor: Visitor, format: str) -> IO[bytes]:
    visitor.require(PortalAct.DOWNLOAD)
    export = get_own_request(visitor, Kind.ACCESS).export
    if not export or not set(export.people) <= set(visitor.list_digests()):
        raise NotFound("There is no such export.")
    return exports.open_file(get_request_access(visitor), export.request_id, format)


def get_just_raised_erasure(home: Tenant, digest: str) -> PrivacyRequest:
    recent = _select_requests(home, Kind.ERASURE).filter(raised_at__gt=timezone.now() - visits.REPEATS_WITHIN)
    for request in recent.order_by("-pk"):
        if digest in request.people:
            return request
    raise visits.VisitOver


def get_confirmed_request(home: Tenant, pk: int | None) -> PrivacyRequest:
    request = _select_requests(home, Kind.ERASURE).filter(pk=pk).first() if pk else None
    if not request:
        raise visits.VisitOver
    return request


def _raise_request(visitor: Visitor, kind: Kind, act: PortalAct) -> PrivacyRequest | None:
    """Raise a request, unless the same one is open already. The app that asked for the link has verified them."""
    visitor.require(act)
    if not visitor.find_person().pk:
        people_index.discover_user_id(Stores(visitor.access), visitor.visit.user_id)
    with visits.lock_visitor(visitor, whole_tenant=True) as visitor:
        standing = get_own_request(visitor, kind)
        request = _store_request(visitor, kind) if standing.may_ask else standing.waiting
        if kind == Kind.ERASURE:  # They end even if it must wait, or the difference would tell of a legal hold.
            Visit.objects.filter(person__in=visitor.list_digests()).delete()
        return request


def _store_request(visitor: Visitor, kind: Kind) -> PrivacyRequest:
    person = visitor.find_person()
    if not person.pk:
        raise NotFound("Nothing is stored about this person.", code="unknown_person")
    access = get_request_access(visitor)
    request = intake.raise_request(
        access,
        visitor.home,
        visitor.visit.user_id,
        kind=kind,
        law=Law.GDPR,  # It has the shorter deadline.
        received_on=get_utc_today(),
        person=person.digest,
    )
    # An export would have what an unfinished erasure has left, and so tell of a legal hold. An officer decides that.
    if kind == Kind.ACCESS and Suppression.objects.filter(HIDES_DATA, digest__in=request.people).exists():
        intake.verify_identity(access, request.pk)
    else:
        automation.automate(access, request.pk, verified=True)
    return request


def _select_requests(home: Tenant, kind: Kind) -> QuerySet[PrivacyRequest]:
    return PrivacyRequest.objects.filter(tenant=home, raised_by=THE_PERSON.ref, kind=kind)


def _list_requests(visitor: Visitor, kind: Kind) -> list[PrivacyRequest]:
    """Return the person's own requests, latest first. An erasure takes their id out of those, so it leaves none."""
    digests = set(visitor.list_digests())
    ids = [person.user_id for person in visitor.list_ids()]
    requests = _select_requests(visitor.home, kind).filter(user_id__in=ids).order_by("-pk")
    if kind == Kind.ACCESS:  # An erasure would have deleted the earlier exports, had a legal hold not stopped it.
        for unfinished in Suppression.objects.filter(HIDES_DATA, digest__in=digests).exclude(erased_at=None):
            requests = requests.filter(raised_at__gt=unfinished.erased_at)
    return [request for request in requests if not digests.isdisjoint(request.chosen)]
