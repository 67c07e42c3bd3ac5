"""Downloads what the memory list shows."""

from collections.abc import Iterator
from itertools import chain

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from memadmin.core import spreadsheets
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web.downloads import download
from memadmin.memories.filter_forms import MemoryFilters
from memadmin.memories.transfer import exports
from memadmin.memories.transfer.exports import Format
from memadmin.tenants.middleware import StaffRequest, needs

_TYPES = {Format.JSONL: "application/jsonl", Format.CSV: "text/csv"}


@require_POST
@needs(Permission.EXPORT)
def export(request: StaffRequest) -> StreamingHttpResponse:
    """The list's query string comes along. It takes a POST, so that no link can put an export in someone's name."""
    if request.POST.get("format") not in _TYPES:
        raise Invalid("Choose JSON Lines or CSV.")
    format = Format(request.POST["format"])
    lines: Iterator[str] = exports.lines(
        exports.rows(request.access, MemoryFilters(request).required().query()), format
    )
    if format is Format.CSV:
        lines = chain([spreadsheets.BOM], lines)
    name = f"memories-{timezone.localdate().isoformat()}.{format}"
    return download(name, f"{_TYPES[format]}; charset=utf-8", lines)
