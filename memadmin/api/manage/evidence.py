"""The audit feed, and erasures' receipts."""

import uuid
from typing import Any

from django.db.models import Q
from ninja import Query
from typing_extensions import TypedDict

from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import CursorPageOut, ListingIn
from memadmin.audit import feed
from memadmin.core.access import Permission
from memadmin.core.web.pagination import take_page
from memadmin.privacy.erasure import receipts


class FeedOut(TypedDict):
    """Send `next` as `after`, even when there were no events. Each event then comes exactly once."""

    events: list[dict[str, Any]]
    next: str


def read_audit(request: TokenRequest, listing: Query[ListingIn]) -> FeedOut:
    """The events of all the tenant's chains, oldest first, each with its signed fields and readable names."""
    page = feed.read_feed(listing.narrow(request, Permission.AUDIT), after=listing.after, limit=listing.limit)
    return FeedOut(events=page.events, next=page.next)


def list_receipts(request: TokenRequest, listing: Query[ListingIn]) -> CursorPageOut[dict[str, Any]]:
    """The signed receipts at and below a tenant, oldest first."""
    found = receipts.get_visible(listing.narrow(request, Permission.AUDIT)).order_by("issued_at", "pk")
    if listing.after:
        try:
            last = receipts.get_receipt(request.access, uuid.UUID(listing.after))
        except ValueError:
            raise listing.make_cursor_error() from None
        found = found.filter(Q(issued_at__gt=last.issued_at) | Q(issued_at=last.issued_at, pk__gt=last.pk))
    page, cursor = take_page(found, lambda receipt: receipt.pk, listing.limit)
    return CursorPageOut(results=[receipt.document for receipt in page], next=cursor or None)


def read_receipt(request: TokenRequest, id: uuid.UUID) -> dict[str, Any]:
    """One signed receipt."""
    return receipts.get_receipt(request.access, id).document
