"""Raises many requests from a list that was pasted from a spreadsheet, a mail or a CSV file."""

import csv
import re
from dataclasses import dataclass, replace
from datetime import date
from itertools import zip_longest

from memadmin.core import times, validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, TooLarge
from memadmin.people import lookup
from memadmin.privacy.requests import automation, intake, references
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants

MAX_ROWS = 200
_COLUMNS = ("user_id", "reference", "received_on")  # In this order, where there is no header.
_HEADINGS = {
    "user_id": r"(user|customer|person|account)?id|user|person|customer",
    "email": r"e?mail(address)?",
    "reference": r"(ref|reference|ticket|case|request)(id|no|number)?",
    "received_on": r"(date)?received(on|at|date)?|date",
}
_ADDRESS = re.compile(r"[^\s<>,;]+@[^\s<>,;]+")
_NAMED_ADDRESS = re.compile(rf".*<({_ADDRESS.pattern})>")


@dataclass(frozen=True, repr=False)
class ListedRequest:
    line: int
    user_id: str
    reference: str = ""
    received_on: date | None = None
    matches: int = 0
    earlier: PrivacyRequest | None = None  # It has been raised already.


def parse_list(text: str) -> list[ListedRequest]:
    """Return the list's rows, each once. Empty lines, a header and the titles above it are passed over."""
    lines = text.removeprefix("\ufeff").splitlines()
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    rows = [(number, _split_line(line, separator, number)) for number, line in enumerate(lines, start=1)]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    start, columns = _find_header([cells for _, cells in rows])
    if len(rows) - start > MAX_ROWS:
        raise TooLarge(f"The list is over the limit of {MAX_ROWS} lines. Paste it in parts.", field="people")
    listed: dict[tuple[str, str], ListedRequest] = {}
    for number, cells in rows[start:]:
        try:
            row = _build_row(number, columns, cells)
        except Invalid as problem:
            raise Invalid(f"Line {number}: {problem}", field="people") from None
        listed.setdefault((row.user_id.lower() if "@" in row.user_id else row.user_id, row.reference), row)
    if not listed:
        raise Invalid("The list names nobody.", field="people")
    return list(listed.values())


def preview_list(access: Access, tenant: Tenant, rows: list[ListedRequest], *, kind: str) -> list[ListedRequest]:
    """Return the rows, each with how many people match and with the request that it repeats."""
    access.require(Permission.PRIVACY, tenant.parts)
    accessible = AccessibleTenants(access.within(tenant.parts), Permission.PRIVACY)
    waiting = PrivacyRequest.objects.filter(tenant=tenant, kind=kind, state__in=PrivacyRequest.OPEN)
    lines_by_reference: dict[str, int] = {}
    previewed = []
    for row in rows:
        try:
            if row.reference and lines_by_reference.setdefault(row.reference, row.line) != row.line:
                raise Conflict(f"Line {lines_by_reference[row.reference]} has the same reference.")
            if row.received_on:
                intake.require_past(row.received_on)
            earlier = references.find_earlier(tenant, row.reference, kind=kind, user_id=row.user_id)
        except (Conflict, Invalid) as problem:
            raise Invalid(f"Line {row.line}: {problem}", field="people") from None
        earlier = earlier if row.reference else waiting.filter(user_id=row.user_id).first()
        previewed.append(
            replace(row, earlier=earlier, matches=len(lookup.find_candidates(accessible, row.user_id).matches))
        )
    return previewed


def raise_list(
    access: Access, tenant: Tenant, rows: list[ListedRequest], *, kind: str, law: str, received_on: date, verified: bool
) -> int:
    """Raise the requests that are new, and return how many. If identities are `verified`, they run by themselves."""
    new = [row for row in preview_list(access, tenant, rows, kind=kind) if not row.earlier]
    for row in new:
        day = row.received_on or received_on
        raised = intake.raise_request(
            access, tenant, row.user_id, kind=kind, law=law, received_on=day, reference=row.reference
        )
        if verified:
            automation.automate(access, raised.pk, verified=True)
    return len(new)


def _split_line(line: str, separator: str, number: int) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        raise Invalid(f"Line {number} cannot be read as a row.", field="people") from None


def _find_header(rows: list[list[str]]) -> tuple[int, list[str]]:
    """Return where the data starts, and each column's name. Other columns under a header have none."""
    for place, cells in enumerate(rows[:5]):
        names = list(map(_name_column, cells))
        if "user_id" in names or "email" in names:
            if any(_ADDRESS.search(cell) for above in rows[:place] for cell in above):
                break  # Those are people, and no title.
            if any(name and names.count(name) > 1 for name in names):
                raise Invalid("Two columns of the header mean the same. Remove one.", field="people")
            return place + 1, names
    return 0, []


def _name_column(heading: str) -> str:
    letters = re.sub(r"[\s_.#-]", "", heading.casefold())
    return next((name for name, pattern in _HEADINGS.items() if re.fullmatch(pattern, letters)), "")


def _build_row(number: int, columns: list[str], cells: list[str]) -> ListedRequest:
    names = columns or _COLUMNS
    if any(cells[len(names) :]):
        raise Invalid("It has too many cells. Put one person on a line, or add a header such as email,reference.")
    values = dict(zip_longest(names, cells, fillvalue=""))
    who = values.get("user_id") or values.get("email", "")
    named = _NAMED_ADDRESS.fullmatch(who)
    if not who:
        raise Invalid("It has no id or email address.")
    reference = values.get("reference", "")
    if not columns and (_ADDRESS.search(reference) or (reference and not any(map(str.isdigit, reference)))):
        raise Invalid("Its second cell is no ticket number. Put one person on a line, or add a header.")
    return ListedRequest(
        number,
        validation.clean_id(named[1] if named else who, "user_id"),
        validation.clean_label(reference, "reference") if reference else "",
        times.clean_date(values["received_on"], "received_on") if values.get("received_on") else None,
    )
