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


def read_arguments(request: HttpRequest, tenant: Tenant) -> dict[str, Any]:
    try:
        query = {name: sent[0] if len(sent) == 1 else sent for name, sent in request.GET.lists()}
    except TooManyFieldsSent:
        raise Invalid("The query has too many parameters.", code="too_large") from None
    body = _read_body(request)
    for source in (query, body):
        check_tenant_ids(source, tenant)
        source.pop("org_id", None)
        source.pop("project_id", None)
    for name in query.keys() & body.keys():
        if name not in _PAGING and query[name] != body[name]:
            raise Invalid(f"The query and the body both give the option {quote_name(name)}. Send it once.")
    return body | query


def check_tenant_ids(source: dict[str, Any], tenant: Tenant) -> None:
    for name in TENANT_IDS:
        sent = source.get(name)
        for value in sent if isinstance(sent, list) else [sent]:
            if value not in (None, ""):  # An unset setting names nobody.
                check_tenant_id(tenant, name, value)


def _read_body(request: HttpRequest) -> dict[str, Any]:
    try:
        raw = request.body
    except RequestDataTooBig:
        raise TooLarge(f"The request's body is over the limit of {limits.BODY_BYTES // limits.KIB**2} MiB.") from None
    except UnreadablePostError:
        raise Invalid("The request's body was cut short.") from None
    if not raw and "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
        raise Invalid("This server could not read the chunked body. Send it with a Content-Length.")
    body = load_json(raw, "The request's body") if raw else {}
    if isinstance(body, list) and request.resolver_match and request.resolver_match.url_name in _LIST_ROUTES:
        return {ITEMS: body}
    if not isinstance(body, dict):
        raise Invalid("The request's body must be a JSON object.")
    return body
