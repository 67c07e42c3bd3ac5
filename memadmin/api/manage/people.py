"""Finds people, and places, lists and releases legal holds on them."""

from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.api.inputs import Label, Names, with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import CursorPageOut, ListingIn, OfPersonIn, RowId, dump_time
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid, Unavailable
from memadmin.memories import audit_events, people_index
from memadmin.memories.stores import Stores
from memadmin.people import legal_holds, lookup
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import targets
from memadmin.privacy.requests import records
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action


class MatchOut(TypedDict):
    """One person. `id` is the keyed hash that the audit log knows them by."""

    id: str
    user_id: str | None
    tenant: str | None
    app_id: str | None
    name: str | None
    email: str | None


class FoundPersonOut(MatchOut):
    aliases: list[str]


class HoldIn(OfPersonIn):
    reference: str = Field(description="A case number, such as CASE-1042.")
    matches: Names = Field([], description="Where several people match: the `id` of each who is meant.")
    all_apps: bool = Field(False, description="Holds the one match in each app.")
    allow_unknown: bool = Field(False, description="Holds an id that nobody has yet.")

    model_config = with_example(tenant="acme/bot", user_id="alice", reference="CASE-1042")


class HoldListingIn(ListingIn):
    reference: Label = None
    active: bool | None = None


class HoldOut(TypedDict):
    """`people` has the `id` of each person whom it held when it was placed."""

    id: int
    tenant: str
    reference: str
    people: list[str]
    placed_at: str | None
    released_at: str | None


def find_people(request: TokenRequest, query: Query[OfPersonIn]) -> CursorPageOut[FoundPersonOut]:
    """Everyone who has this id, alias or email address. The same id in two apps is two people."""
    stores = Stores(query.narrow(request, Permission.READ), brief=True)
    people_index.index_user_id(stores, query.person)
    for gap in stores.gaps:
        raise Unavailable(gap.fault or "Mem0 could not list them all.", code="backend_unavailable")
    matches = lookup.find_candidates(stores, query.person).matches
    people = [person for person in matches if not stores.hidden.includes_details_of(person)]
    audit_events.record(stores, Action.PERSON_LISTED, (), people)
    results = [
        FoundPersonOut(**dump_match(stores, person), aliases=[alias.user_id for alias in person.shown_aliases])
        for person in people
    ]
    return CursorPageOut(results=results, next=None)


def place_hold(request: TokenRequest, fields: HoldIn) -> CursorPageOut[HoldOut]:
    """Place a legal hold, and answer with the holds that now stand under its reference."""
    tenant = fields.get_tenant(request, Permission.PRIVACY)
    targets.discover_people(request.access, tenant, fields.person)
    choice = {"all_apps": fields.all_apps, "allow_unknown": fields.allow_unknown}
    try:
        legal_holds.place_hold(
            request.access, tenant, fields.person, reference=fields.reference, ticked=fields.matches, **choice
        )
    except lookup.ChoiceNeeded as problem:
        remedy = (
            "Send `matches`, with ids from `people`." if problem.candidates.matches else "`allow_unknown` holds the id."
        )
        raise Invalid(f"{problem} {remedy}", code=problem.code) from None
    holds = legal_holds.select_visible_holds(request.access.within(tenant.parts)).order_by("pk")
    standing = holds.filter(reference=fields.reference.strip(), released_at=None)
    return CursorPageOut(results=list(map(_dump_hold, standing)), next=None)


def list_holds(request: TokenRequest, listing: Query[HoldListingIn]) -> CursorPageOut[HoldOut]:
    """The holds at and below a tenant, released ones too."""
    access = listing.narrow(request, Permission.PRIVACY)
    holds = legal_holds.select_visible_holds(access)
    if listing.reference:
        holds = holds.filter(reference=listing.reference)
    page, cursor = listing.get_page(
        holds if listing.active is None else holds.filter(released_at__isnull=listing.active)
    )
    records.record_shown(access, Action.PERSON_LISTED, page)
    return CursorPageOut(results=list(map(_dump_hold, page)), next=cursor)


def release_hold(request: TokenRequest, id: RowId) -> HoldOut:
    """Release a hold. An erasure that waits for it then goes on."""
    legal_holds.release_hold(request.access, id)
    return _dump_hold(legal_holds.select_visible_holds(request.access).get(pk=id))


def dump_match(accessible: AccessibleTenants, person: Person) -> MatchOut:
    return MatchOut(
        id=person.digest,
        user_id=person.user_id,
        tenant=accessible.home(person.project_id, person.app_id).path,
        app_id=person.app_id or None,
        name=person.name or None,
        email=person.email or None,
    )


def _dump_hold(hold: Hold) -> HoldOut:
    return HoldOut(
        id=hold.pk,
        tenant=hold.tenant.path,
        reference=hold.reference,
        people=hold.people,
        placed_at=dump_time(hold.placed_at),
        released_at=dump_time(hold.released_at),
    )
