"""The management API's paths, with a view for each method."""

from functools import wraps
from typing import Any, NoReturn, get_type_hints

from django.http import HttpRequest
from django.urls import re_path
from ninja import Router

from memadmin.api.auth import JsonView
from memadmin.api.errors import NotOffered
from memadmin.api.manage import evidence, keys, notifications, people, requests, staff, tenants
from memadmin.api.manage.auth import guard_view
from memadmin.api.manage.inputs import FieldsIn
from memadmin.api.openapi import GuardedApi, GuardedBearer, ReferencePage, add_route
from memadmin.core.web.links import API_NAMESPACE

NAMESPACE = "manage"
PREFIX = "manage/v1"

router = Router()


class BearerToken(GuardedBearer):  # Its name is the security scheme's in the OpenAPI file.
    openapi_description = "A service token, from Settings › Service tokens in the dashboard."


def _route(path: str, name: str, tag: str, **views: JsonView) -> None:
    strict = {method: _refuse_arguments(view) for method, view in views.items()}
    add_route(router, f"/{PREFIX}/{path}/", name, tag, **strict)


def _refuse_arguments(view: JsonView) -> JsonView:
    """Make a view that declares no arguments refuse any, as the others refuse those that they do not know."""
    if any(issubclass(kind, FieldsIn) for kind in get_type_hints(view).values() if isinstance(kind, type)):
        return view

    @wraps(view)
    def strict_view(request: HttpRequest, **path: Any) -> Any:
        FieldsIn.from_request(request)
        return view(request, **path)

    return strict_view


def not_offered(request: HttpRequest) -> NoReturn:
    raise NotOffered(f"/{PREFIX}/docs")


_route("token", "token", "Connect", GET=staff.read_token)

_route("requests", "requests", "Privacy", POST=requests.create_request, GET=requests.list_requests)
_route("requests/{id}", "request", "Privacy", GET=requests.read_request, PATCH=requests.update_request)
_route("requests/{id}/export", "export", "Privacy", GET=requests.download_export)
_route("people", "people", "Privacy", GET=people.find_people)
_route("holds", "holds", "Privacy", POST=people.place_hold, GET=people.list_holds)
_route("holds/{id}", "hold", "Privacy", DELETE=people.release_hold)

_route("audit", "audit", "Evidence", GET=evidence.read_audit)
_route("receipts", "receipts", "Evidence", GET=evidence.list_receipts)
_route("receipts/{id}", "receipt", "Evidence", GET=evidence.read_receipt)

_route("tenants", "tenants", "Tenants", GET=tenants.list_tenants)
_route(
    "tenants/{opaque:path}",
    "tenant",
    "Tenants",
    PUT=tenants.put_tenant,
    GET=tenants.read_tenant,
    DELETE=tenants.delete_tenant,
)
_route("deletions/{id}", "deletion", "Tenants", GET=tenants.read_deletion)
_route("usage", "usage", "Tenants", GET=tenants.list_usage)

_route("keys", "keys", "Keys", POST=keys.create_key, GET=keys.list_keys)
_route("keys/{prefix}", "key", "Keys", DELETE=keys.revoke_key)
_route("keys/{prefix}/rotate", "rotate_key", "Keys", POST=keys.rotate_key)

_route("staff", "staff", "Staff", GET=staff.list_staff)
_route("staff/{id}", "role", "Staff", PATCH=staff.change_role, DELETE=staff.remove_role)
_route("invitations", "invitations", "Staff", POST=staff.invite, GET=staff.list_invitations)
_route("invitations/{id}", "invitation", "Staff", DELETE=staff.withdraw_invitation)

_route("webhooks", "webhooks", "Webhooks", POST=notifications.create_endpoint, GET=notifications.list_endpoints)
_route(
    "webhooks/{id}",
    "webhook",
    "Webhooks",
    GET=notifications.read_endpoint,
    PATCH=notifications.update_endpoint,
    DELETE=notifications.delete_endpoint,
)
_route("webhooks/{id}/rotate", "rotate_secret", "Webhooks", POST=notifications.rotate_secret)
_route("webhooks/{id}/test", "test", "Webhooks", POST=notifications.send_test)
_route("webhooks/{id}/deliveries", "deliveries", "Webhooks", GET=notifications.list_deliveries)
_route("webhooks/{id}/deliveries/{delivery_id}/resend", "resend", "Webhooks", POST=notifications.resend)
_route("alerts", "alerts", "Alerts", GET=notifications.list_alerts)

api = GuardedApi(
    title="memadmin management API",
    description=(
        "What staff do in the dashboard, for other systems: with the same roles, approvals, holds and audit events. "
        "A call that is sent twice acts once.\n\n"
        "## Routes\n\n"
        "To try one here, choose Authorize and paste a service token. The calls are real."
    ),
    urls_namespace=f"{API_NAMESPACE}:{NAMESPACE}",
    docs=ReferencePage(),
    docs_url=f"/{PREFIX}/docs",
    openapi_url=f"/{PREFIX}/openapi.json",
    auth=BearerToken(),
)
api.add_router("", router)
urlpatterns = api.build_routes(guard_view, re_path(f"^{PREFIX}/", not_offered, name="not_offered"))
