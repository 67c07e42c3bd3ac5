"""Finds the time that a query asks about, such as "yesterday" or "on 3 May 2025".

Libraries that search text for dates give a moment and not a period, take "may" for a month, and need longer than a
whole search does.
"""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

import regex
from dateutil.relativedelta import relativedelta

_MONTHS = (
    r"jan(?:uary?|vier)?|enero|январ[ьяе]",
    r"feb(?:ruary?|rero)?|février|феврал[ьяе]",
    r"mar(?:ch|zo|s)?|märz|март[ае]?",
    r"apr(?:il)?|a[bv]ril|апрел[ьяе]",
    r"ma[yi]|mayo|ма[йяе]",
    r"jun(?:e|io?)?|juin|июн[ьяе]",
    r"jul(?:y|io?)?|juillet|июл[ьяе]",
    r"aug(?:ust)?|agosto|août|август[ае]?",
    r"sep(?:t|tember|ti?embre)?|сентябр[ьяе]",
    r"o[ck]t(?:ober|[ou]bre)?|октябр[ьяе]",
    r"nov(?:ember|i?embre)?|ноябр[ьяе]",
    r"de[cz](?:ember)?|diciembre|décembre|декабр[ьяе]",
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_UNITS = {
    "days": r"days?|tag(?:en)?|días?|jours?|дн(?:я|ей)|день|[日天]",
    "weeks": r"weeks?|wochen?|semanas?|semaines?|недел[юиье]|週間|周|个?星期",
    "months": r"months?|monat(?:en)?|mes(?:es)?|mois|месяц(?:а|е|ев)?|[かヶ个]月",
    "years": r"years?|jahr(?:en)?|años?|ans?|année|год[ау]?|лет|年",
}
# Each is a number of units ago.
_PHRASES = {
    (2, "days"): r"\<(?:(?:the )?day before yesterday|vorgestern|anteayer|avant-hier|позавчера)\>|一昨日|おととい|前天",
    (
        1,
        "days",
    ): r"\<(?:yesterday|last night|gestern|ayer|anoche|hier(?= ?\?| soir| matin)|вчера)\>|昨[日天晚夜]|きのう",
    (0, "days"): r"\<(?:today|this (?:morning|afternoon)|heute|hoy|aujourd.hui|сегодня)\>|今[日天朝]",
    (0, "weeks"): r"\<(?:this week|diese woche|esta semana|на этой неделе)\>|今週|这周|本周",
    (0, "months"): r"\<(?:this month|diesen monat|este mes|в этом месяце)\>|今月|这个月",
    (0, "years"): r"\<(?:this year|dieses jahr|este año|в этом году)\>|今年",
    (1, "weeks"): r"先週|上周|上个?星期",
    (1, "months"): r"先月|上个月",
    (1, "years"): r"去年|昨年",
}
_PARTS = {
    "DAY": r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?",
    "MONTH": rf"(?P<month>{'|'.join(_MONTHS)})\>\.?",
    "YEAR": r"(?P<year>(?:19|20)\d\d)(?!\d)",
    "COUNT": rf"(?P<count>\d{{1,3}}|an?|{'|'.join(_NUMBERS)})",
    "UNIT": rf"(?P<unit>{'|'.join(_UNITS.values())})",
    r"\<": r"(?<![\p{Latin}\p{Cyrillic}\d])",  # `\b` would not see the edge of a word beside Chinese.
    r"\>": r"(?![\p{Latin}\p{Cyrillic}\d])",
}


def _compile(*patterns: str) -> regex.Pattern[str]:
    pattern = "|".join(patterns)
    for name, part in _PARTS.items():
        pattern = pattern.replace(name, part)
    return regex.compile(pattern, regex.IGNORECASE)


_DATE = _compile(
    r"\<YEAR[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)",
    r"\<(?P<day>\d\d?)\.(?P<month>\d\d?)\.YEAR",
    r"(?:YEAR年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
    r"\<DAY (?:of |de )?MONTH(?:,? (?:de )?YEAR)?",
    r"\<MONTH,? (?:of |de )?YEAR",
    r"\<MONTH (?:the )?DAY\>(?:,? ?YEAR)?",
    r"\<(?:in|during|im|en|в) MONTH(?!,? (?:of |de )?\d)",
    r"\<(?:in|during|en|в) YEAR(?![-/])",
)
_AGO = _compile(r"\<COUNT UNIT (?:ago|назад)\>", r"\<(?:vor|hace|il y a) COUNT UNIT\>", r"\<COUNT ?UNIT前")
_LAST = _compile(r"\<(?:last|letzte[nsm]?|прошло[йм]) UNIT\>(?! of)", r"\<UNIT (?:pasad[oa]|derni(?:er|ère))\>")
_PAST = _compile(r"\<the (?:last|past) (?:COUNT |(?P<few>few ))?UNIT\>(?! of)")
_WEEKDAY = _compile(rf"\<(?:last|(?<=\<(?:did|was|were|happened)\>.*)on) (?P<name>weekend|{'|'.join(_WEEKDAYS)})\>")
_PHRASE_PATTERNS = {ago: _compile(pattern) for ago, pattern in _PHRASES.items()}


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime  # The first moment after it.
    phrase: str
    is_relative: bool  # Its words mean another time in a memory than in the query.
    is_ongoing: bool
    day: date | None  # If it is one day.


def find_period(text: str, now: datetime) -> Period | None:
    try:
        for match, first, last in _iter_days(text, now.date()):
            start, end = (datetime.combine(day, time(), now.tzinfo) for day in (first, last + relativedelta(days=1)))
            is_relative = match.re is not _DATE
            is_ongoing = is_relative and start <= now < end
            day = first if first == last else None
            return Period(start.astimezone(UTC), end.astimezone(UTC), match[0], is_relative, is_ongoing, day)
    except (ValueError, OverflowError):  # It names a day that no calendar has.
        pass
    return None


def _iter_days(text: str, today: date) -> Iterator[tuple[regex.Match[str], date, date]]:
    """Yield each phrase with its first and last day, the most exact kind of phrase first."""
    for match in _DATE.finditer(text):
        yield match, *_read_date(match, today)
    for match in _PAST.finditer(text):
        yield match, _go_back(today, 3 if match["few"] else _read_count(match), _read_unit(match)), today
    for match in _AGO.finditer(text):
        yield match, *_find_unit(today, _read_count(match), _read_unit(match))
    for match in _WEEKDAY.finditer(text):
        name = match["name"].casefold()
        last = today - relativedelta(days=1)
        last -= relativedelta(days=(last.weekday() - (6 if name == "weekend" else _WEEKDAYS.index(name))) % 7)
        yield match, last - relativedelta(days=name == "weekend"), last
    for match in _LAST.finditer(text):
        yield match, *_find_unit(today, 1, _read_unit(match))
    for ago, pattern in _PHRASE_PATTERNS.items():
        for match in pattern.finditer(text):
            yield match, *_find_unit(today, *ago)


def _read_date(match: regex.Match[str], today: date) -> tuple[date, date]:
    """Return the days of a date, a month or a year. One without a year is the latest that has begun."""
    if not match["month"]:
        return date(int(match["year"]), 1, 1), date(int(match["year"]), 12, 31)
    names = (number for number, name in enumerate(_MONTHS, 1) if regex.fullmatch(name, match["month"], regex.I))
    month = next(names, 0) or int(match["month"])
    day = int(match["day"] or 1)
    year = int(match["year"] or today.year - ((month, day) > (today.month, today.day)))
    return date(year, month, day), date(year, month, day if match["day"] else calendar.monthrange(year, month)[1])


def _read_count(match: regex.Match[str]) -> int:
    count = (match["count"] or "one").casefold()
    return _NUMBERS.index(count) + 1 if count in _NUMBERS else int(count) if count.isdecimal() else 1


def _read_unit(match: regex.Match[str]) -> str:
    return next((unit for unit, names in _UNITS.items() if regex.fullmatch(names, match["unit"], regex.I)), "days")


def _go_back(day: date, count: int, unit: str) -> date:
    return day - relativedelta(**{unit: count})  # type: ignore[arg-type]


def _find_unit(today: date, count: int, unit: str) -> tuple[date, date]:
    """Return the first and last day of the calendar's day, week, month or year so many ago."""
    day = _go_back(today, count, unit)
    monday = _go_back(day, day.weekday(), "days")
    first = {"days": day, "weeks": monday, "months": day.replace(day=1), "years": day.replace(month=1, day=1)}[unit]
    return first, _go_back(_go_back(first, -1, unit), 1, "days")
