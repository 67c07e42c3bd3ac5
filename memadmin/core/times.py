"""Reads and writes times. A time with no zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser, tz

from memadmin.core.errors import Invalid

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MICROSECOND = timedelta(microseconds=1)
# As seconds this is the year 5138, and as milliseconds 1973, so the two never meet in real data.
_MILLISECONDS_FROM = 1e11
_LONGEST_SPELLING = 128
# 20250331, with or without hours, minutes and seconds. As Unix time these would be in the 1970s or the 2600s.
_PACKED = re.compile(r"((?:19|20|21)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{4}|\d{6})?")


def clean_time(value: object, field: str) -> datetime:
    """Parse a time from ISO 8601, Unix seconds or milliseconds, or any spelling that has only one meaning."""
    return _parse(value, field).astimezone(UTC)


def clean_local_time(value: object, field: str) -> datetime:
    """Parse a time as `clean_time` does, and keep its offset, which says where its day begins."""
    return _parse(value, field)


def clean_date(value: object, field: str) -> date:
    return _parse(value, field).date()


def clean_milliseconds(value: object, field: str) -> datetime:
    """Parse a record's time. A number is always Unix milliseconds, and anything finer is dropped."""
    return EPOCH + to_milliseconds(_parse(value, field, milliseconds=True)) * MILLISECOND


def to_iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def format_or_never(moment: datetime | None) -> str:
    return to_iso(moment.replace(microsecond=0)) if moment else "never"


def to_milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


def _parse(value: object, field: str, *, milliseconds: bool = False) -> datetime:
    may_be_packed = isinstance(value, str) or (isinstance(value, int) and not milliseconds)
    packed = _PACKED.fullmatch(str(value).strip()) if may_be_packed else None
    if packed:
        value = "T".join(filter(None, packed.groups()))
    elif isinstance(value, str) and re.fullmatch(r"\s*\d{9,15}(\.\d+)?\s*", value):
        value = float(value)
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, int | float) and not isinstance(value, bool):
            milliseconds = milliseconds or abs(value) >= _MILLISECONDS_FROM
            moment = EPOCH + timedelta(milliseconds=value if milliseconds else value * 1000)
        elif isinstance(value, date):
            moment = datetime.fromisoformat(value.isoformat())
        elif isinstance(value, str) and len(value) <= _LONGEST_SPELLING:
            moment = _parse_text(value.strip(), field)
        else:
            raise ValueError
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        if min(moment.year, moment.astimezone(UTC).year) >= 1000:
            return moment
    raise Invalid(f"`{field}` is not a date or time. Write it like 2025-03-31 or 2025-03-31T14:05:00Z.", field=field)


def _parse_text(text: str, field: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)

    def get_zone(name: str | None, offset: int | None) -> tz.tzoffset | None:
        if name and offset is None:
            raise Invalid(f"`{field}` names its zone in letters, which is ambiguous. Use an offset.", field=field)
        return None if offset is None else tz.tzoffset(None, offset)

    # dateutil reads "GMT+2" as POSIX does, two hours west; people and JavaScript mean east.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text)
    text = re.sub(r"(?<=[+-]\d{4}) \(.*\)$", "", text)  # JavaScript names the zone again after its offset.
    year_first = bool(re.match(r"\d{4}\D", text))
    # Two readings that differ in every guess agree only if nothing was guessed.
    first, second = (
        parser.parse(text, default=datetime(year, n, n), dayfirst=swap, yearfirst=swap, tzinfos=get_zone)  # noqa: DTZ001
        for year, n, swap in ((2000, 1, False), (2004, 3, not year_first))
    )
    if first != second:
        message = f"`{field}` is ambiguous: its day, month and year cannot be told apart. Write it like 2025-03-31."
        raise Invalid(message, field=field)
    return first
