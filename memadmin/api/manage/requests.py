"""Raises privacy requests, says how far each has come, and hands out what it made."""

from datetime import date
from typing import Annotated, Any, Literal

from django.http import FileResponse
from django.urls import reverse
from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.api.inputs import Date, Label, Names, clean_with, with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import CursorPageOut, FieldsIn, ListingIn, OfPersonIn, RowId, dump_time
from memadmin.api.manage.people import MatchOut, dump_match
from memadmin.core import validation
from memadmin.core.access import Access, Permission, on_behalf_of
from memadmin.core.errors import Invalid
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import FORMATS
from memadmin.privacy.requests import automation, intake, progress, records, references, subjects
from memadmin.privacy.requests.models import API_KINDS, Law, PrivacyRequest, get_utc_today
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action

_KINDS = {name: kind for kind, name in API_KINDS.items()}
_ANY_CASE = clean_with(lambda value, field: validation.clean_label(value, field).lower())


class RequestIn(OfPersonIn):
    kind: Annotated[Literal["erasure", "access", "stop_remembering"], _ANY_CASE]
    reference: Annotated[str, clean_with(validation.clean_label)] = Field(
        description="Its name in your system. The same one again gives the same request."
    )
    identity_verified: bool = Field(False, description="You have checked that the requester is this person.")
    law: Annotated[Literal["gdpr", "ccpa"], _ANY_CASE] = "gdpr"
    received_on: Date = Field(None, description="By default today. The deadline counts from it.")
    acknowledged: bool = Field(False, description="You have told them that it arrived, as CCPA demands.")

    model_config = with_example(
        tenant="acme/bot", kind="erasure", email="alice@example.com", reference="DSR-1042", identity_verified=True
    )


class RequestUpdateIn(FieldsIn):
    matches: Names | None = Field(
        None, description="The `id` of each match who is meant. An empty list says that nobody is known."
    )
    identity_verified: Literal[True] | None = None
    acknowledged: Literal[True] | None = None


class RequestListingIn(ListingIn):
    reference: Label = Field(None, description="Only the request with this reference, which was raised at `tenant`.")
    open: bool | None = None


class ExportIn(FieldsIn):
    format: Literal["json", "html"] = "json"


class RequestOut(TypedDict):
    """`receipt` is signed. `export_url` takes the same token, for 7 days."""

    id: int
    name: str
    tenant: str
    kind: str
    reference: str | None
    state: progress.RequestStage
    detail: str
    matches: list[MatchOut]
    law: str
    received_on: date
    acknowledge_by: date | None
    acknowledged_at: str | None
    due_on: date
    closed_at: str | None
    receipt: dict[str, Any] | None
    export_url: str | None


def create_request(request: TokenRequest, fields: RequestIn) -> RequestOut:
    """Raise a request. It runs by itself when identity is verified, one person matches, and nothing is in its way."""
    access = request.access
    tenant = fields.get_tenant(
        request, Permission.PRIVACY if fields.identity_verified or fields.acknowledged else Permission.REQUEST
    )
    raised = intake.raise_request(
        access,
        tenant,
        fields.person,
        kind=_KINDS[fields.kind],
        law=Law(fields.law),
        received_on=fields.received_on or get_utc_today(),
        reference=fields.reference,
    )
    if access.allows(Permission.PRIVACY, tenant.parts):
        _move_on(request, raised.pk, verified=fields.identity_verified, acknowledged=fields.acknowledged)
    return _dump_request(request, PrivacyRequest.objects.get(pk=raised.pk))


def read_request(request: TokenRequest, id: RowId) -> RequestOut:
    """One request, with its `receipt` or `export_url` once it is `done`."""
    return _dump_request(request, records.get_request(request.access, id))


def update_request(request: TokenRequest, id: RowId, fields: RequestUpdateIn) -> RequestOut:
    """Settle what a request waits for: who is meant, or the check of their identity."""
    if fields.identity_verified and fields.matches == []:  # Only a verified request can be answered with nobody.
        automation.automate(request.access, id, verified=True)
    if fields.matches is not None:
        automation.choose_matches(request.access, id, fields.matches)
    elif not (fields.identity_verified or fields.acknowledged):
        raise Invalid("Send `matches`, `identity_verified` or `acknowledged`.")
    if fields.identity_verified or fields.matches is not None:
        _move_on(request, id, verified=bool(fields.identity_verified), acknowledged=bool(fields.acknowledged))
    else:
        intake.acknowledge_receipt(request.access, id)
    return _dump_request(request, records.get_request(request.access, id))


def list_requests(request: TokenRequest, listing: Query[RequestListingIn]) -> CursorPageOut[RequestOut]:
    """The requests at and below a tenant, however they were raised."""
    found = records.get_visible_requests(listing.narrow(request, Permission.PRIVACY))
    if listing.reference:
        tenant = listing.get_tenant(request, Permission.PRIVACY)
        found = found.filter(reference_digest=references.hash_reference(tenant.pk, listing.reference))
    if listing.open is not None:
        found = (found.filter if listing.open else found.exclude)(state__in=PrivacyRequest.OPEN)
    return listing.dump_page(found, lambda row: _dump_request(request, row))


def download_export(request: TokenRequest, id: RowId, arguments: Query[ExportIn]) -> FileResponse:
    """All that is held on the person of an access request."""
    file = exports.open_file(request.access, id, arguments.format)
    name = f"REQ-{id}.{arguments.format}"
    return FileResponse(file, as_attachment=True, filename=name, content_type=FORMATS[arguments.format])


def _move_on(request: TokenRequest, pk: int, *, verified: bool, acknowledged: bool) -> None:
    if acknowledged:
        intake.acknowledge_receipt(request.access, pk)
    automation.automate(request.access, pk, verified=verified)
    automation.advance(pk)


def _dump_request(request: TokenRequest, row: PrivacyRequest) -> RequestOut:
    """Describe a request. Support may raise one without working on it, and then learns only how it stands."""
    may_work = request.access.allows(Permission.PRIVACY, row.tenant.parts)
    access = on_behalf_of(request.access.actor.ref, request.access.actor.label).within(row.tenant.parts)
    standing = progress.get_progress(access, row)
    receipt = row.erasure.receipt if row.erasure and may_work else None
    export = row.exports.first()
    path = reverse("api:manage:export", args=[row.pk])
    return RequestOut(
        id=row.pk,
        name=row.reference,
        tenant=row.tenant.path,
        kind=API_KINDS[row.kind],
        reference=row.outside_reference or None,
        state=standing.stage,
        detail=standing.detail,
        matches=_list_matches(access, row),
        law=row.law,
        received_on=row.received_on,
        acknowledge_by=row.acknowledge_by,
        acknowledged_at=dump_time(row.acknowledged_at),
        due_on=row.due_on,
        closed_at=dump_time(row.closed_at),
        receipt=receipt.document if receipt else None,
        export_url=request.build_absolute_uri(path) if export and export.ready else None,
    )


def _list_matches(access: Access, row: PrivacyRequest) -> list[MatchOut]:
    """Return whom it may be about or, once that is settled, whom it is about. The erased have only their `id`."""
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    if row.erasure:
        people = []
    elif row.chosen or not row.is_open:
        people = subjects.get_chosen_people(access, row)
    else:
        people = subjects.get_options(access, row).matches
    if people:
        records.record_shown(access, Action.PERSON_VIEWED, [row])
    matches = {person.digest: dump_match(accessible, person) for person in people}
    gone = [] if row.matched_nobody else [digest for digest in row.chosen if digest not in matches]
    return [
        *matches.values(),
        *(MatchOut(id=digest, user_id=None, tenant=None, app_id=None, name=None, email=None) for digest in gone),
    ]
