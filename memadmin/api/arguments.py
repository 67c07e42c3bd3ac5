"""Reads a request's query and JSON body as one set of arguments, so that neither is overlooked."""

from typing import Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, UnreadablePostError

from memadmin.agents.filters.conditions import quote_name
from memadmin.agents.filters.filter_parser import TENANT_IDS, check_tenant_id
from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.validation import load_json
from memadmin.tenants.models import Tenant

# Clients post the same body again to a page's `next` link, so for these the query wins.
_PAGING = ("page", "page_size", "limit", "offset")
# On these routes the body may be a list, which is then the argument `ITEMS`.
_LIST_ROUTES = ("signals",)
ITEMS = "[]"


def read_arguments(request: HttpRequest, tenant: Tenant | None = None) -> dict[str, Any]:
    """Return the arguments. Given a key's tenant, the ids of its org and project are checked and left out."""
    try:
        query = {name: sent[0] if len(sent) == 1 else sent for name, sent in request.GET.lists()}
    except TooManyFieldsSent:
        raise Invalid("The query has too many parameters.", code="too_large") from None
    body = _parse_body(request)
    if tenant:
        query = drop_tenant_ids(query, tenant)
        body = drop_tenant_ids(body, tenant)
    for name in query.keys() & body.keys():
        if name not in _PAGING and query[name] != body[name]:
            raise Invalid(f"The query and the body both give the option {quote_name(name)}. Send it once.")
    return body | query


def drop_tenant_ids(source: dict[str, Any], tenant: Tenant) -> dict[str, Any]:
    check_tenant_ids(source, tenant)
    return {name: value for name, value in source.items() if name not in ("org_id", "project_id")}


def check_tenant_ids(source: dict[str, Any], tenant: Tenant) -> None:
    for name in TENANT_IDS:
        sent = source.get(name)
        for value in sent if isinstance(sent, list) else [sent]:
            if value not in (None, ""):  # An unset setting names nobody.
                check_tenant_id(tenant, name, value)


def read_body(request: HttpRequest) -> bytes:
    try:
        raw = request.body
    except RequestDataTooBig:
        raise TooLarge(f"The request's body is over the limit of {limits.BODY_BYTES // limits.KIB**2} MiB.") from None
    except UnreadablePostError:
        raise Invalid("The request's body was cut short.") from None
    if not raw and "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
        raise Invalid("This server could not read the chunked body. Send it with a Content-Length.")
    return raw


def _parse_body(request: HttpRequest) -> dict[str, Any]:
    raw = read_body(request)
    body = load_json(raw, "The request's body") if raw else {}
    if isinstance(body, list) and request.resolver_match and request.resolver_match.url_name in _LIST_ROUTES:
        return {ITEMS: body}
    if not isinstance(body, dict):
        raise Invalid("The request's body must be a JSON object.")
    return body
