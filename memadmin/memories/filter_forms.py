"""Turns the filters in a list's URL into a query."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from itertools import permutations

from django import forms

from memadmin.backends import filters
from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, all_of, any_of, equals, present
from memadmin.backends.memory import MEMORY_CLASSES, SUPERSEDED
from memadmin.backends.special_categories import SPECIAL_CHOICES
from memadmin.core.errors import Invalid
from memadmin.core.validation import clean_json, load_json
from memadmin.core.web.forms import FilterForm, choice_filter, day_end, day_filter, day_start, text_filter
from memadmin.memories.read.search import SearchQuery
from memadmin.memories.views.empty_states import FilterChange

NO_CLASS = "none"  # Only a record has one.
_CURRENT = "current"
_EXACT = {
    "agent": Field.AGENT_ID,
    "run": Field.RUN_ID,
    "app": Field.APP_ID,
    "namespace": Field.NAMESPACE,
    "kind": Field.KIND,
    "tag": Field.TAGS,
    "category": Field.CATEGORIES,
}
_METADATA = re.compile(r"(?P<name>.*?)\s*(?:(?P<sign>!=|>=|<=|==?|>|<|~)\s*(?P<value>.*))?", re.DOTALL)
_METADATA_HELP = "A key, alone or with = != > >= < <= or ~ (contains)."
_EXPIRY_CHOICES = [("live", "Not expired"), ("expired", "Expired"), ("expiring", "Will expire"), ("never", "Never")]
_RANGES = {">": Op.GT, ">=": Op.GTE, "<": Op.LT, "<=": Op.LTE}


class SearchBoxForm(FilterForm):
    q = forms.CharField(label="Search", required=False, max_length=1000)

    chipless_fields: tuple[str, ...] = ("q",)


class MemoryFilters(SearchBoxForm):
    sort = forms.ChoiceField(required=False, choices=[("", "Newest"), ("oldest", "Oldest")])
    words = forms.BooleanField(required=False)
    exact = forms.BooleanField(required=False)
    utc = forms.BooleanField(required=False)  # Whether the days are UTC's, as the overview counts them.

    person = text_filter("Person", placeholder="Id, name or email")
    app = text_filter("App", placeholder="app_id")
    agent = text_filter("Agent", placeholder="agent_id")
    run = text_filter("Run", placeholder="run_id")
    tag = text_filter("Tag")
    category = text_filter("Category")
    namespace = text_filter("Namespace", placeholder="agent:planner")
    memory_class = choice_filter("Class", [*((name, name.title()) for name in MEMORY_CLASSES), (NO_CLASS, "No class")])
    kind = text_filter("Kind")
    created_from = day_filter("Created from")
    created_to = day_filter("Created to")
    updated_from = day_filter("Updated from")
    updated_to = day_filter("Updated to")
    metadata = text_filter("Metadata", _METADATA_HELP, placeholder="priority>=3")
    state = choice_filter("State", [(_CURRENT, "Current"), (SUPERSEDED, "Superseded")])
    special = choice_filter("Special category", SPECIAL_CHOICES)
    expiry = choice_filter("Expiry", _EXPIRY_CHOICES)

    chipless_fields = ("q", "sort", "words", "exact", "utc")

    def hide_record_filters(self) -> None:
        """Leave out of the page the filters that only records can match, except those that are set."""
        self.hidden_filters = tuple(name for name in ("namespace", "memory_class", "kind") if not self[name].data)

    def clean_metadata(self) -> Filter | None:
        match = _METADATA.fullmatch(self.cleaned_data["metadata"])
        if not match or not match[0]:
            return None
        name, sign, text = match.group("name", "sign", "value")
        if not sign:
            return Condition(Field.METADATA, Op.PRESENT, name=name)
        if not name or not text:
            raise forms.ValidationError("Give a key before the sign and a value after it, as in priority>=3.")
        typed = text  # "3" is also the number, and "true" the boolean.
        with suppress(Invalid):
            typed = clean_json(load_json(text, "metadata"), "metadata")
        if sign == "~":
            return Condition(Field.METADATA, Op.ICONTAINS, text, name)
        if sign in _RANGES:
            return Condition(Field.METADATA, _RANGES[sign], typed if type(typed) in (int, float) else text, name)
        same = Condition(Field.METADATA, Op.IN, (text, typed), name)
        return Not(same) if sign == "!=" else same

    def build_query(self) -> SearchQuery:
        data = self.cleaned_data
        where = And(tuple(self._build_conditions()))
        oldest_first = data["sort"] == "oldest"
        return SearchQuery(data["q"], where, data["person"], data["words"], oldest_first, exact=data["exact"])

    def suggest_changes(self) -> Iterator[FilterChange]:
        """Yield the changes that would move an id that was typed into the wrong filter."""
        data = self.cleaned_data
        for given, meant in permutations(("person", "agent", "run"), 2):
            if data[given] and not data[meant]:
                yield f"Filter by this id as the {meant}", {given: "", meant: data[given]}

    def _build_conditions(self) -> Iterator[Filter]:
        data = self.cleaned_data
        zone = UTC if data["utc"] else None
        yield from (equals(field, data[name]) for name, field in _EXACT.items() if data[name])
        if data["memory_class"] == NO_CLASS:
            yield Not(present(Field.MEMORY_CLASS))
        elif data["memory_class"]:
            yield equals(Field.MEMORY_CLASS, data["memory_class"])
        for prefix, field in (("created", Field.CREATED_AT), ("updated", Field.UPDATED_AT)):
            if data[f"{prefix}_from"]:
                yield Condition(field, Op.GTE, day_start(data[f"{prefix}_from"], zone))
            if data[f"{prefix}_to"]:
                yield Condition(field, Op.LTE, day_end(data[f"{prefix}_to"], zone))
        if data["state"]:
            yield filters.CURRENT if data["state"] == _CURRENT else equals(Field.LIFECYCLE_STATE, data["state"])
        if data["special"]:
            yield filters.build_special_filter(data["special"])
        if data["metadata"]:
            yield data["metadata"]
        if data["expiry"]:
            dated = any_of(present(Field.EXPIRATION_DATE), present(Field.EXPIRES_AT))
            expired = filters.build_expired_filter()
            live = Not(expired)
            by_expiry = {"live": live, "expired": expired, "expiring": all_of(dated, live), "never": Not(dated)}
            yield by_expiry[data["expiry"]]


class TimelineFilters(FilterForm):
    agent = text_filter("Agent")
    run = text_filter("Run")
    tab = forms.ChoiceField(required=False, choices=[("", "Believed now"), ("timeline", "Timeline")])

    chipless_fields = ("tab",)

    @property
    def wants_timeline(self) -> bool:
        return any(self.cleaned_data.values())

    def build_filter(self) -> Filter:
        data = self.cleaned_data
        return And(tuple(equals(_EXACT[name], data[name]) for name in ("agent", "run") if data[name]))


class TrashFilters(SearchBoxForm):
    person = text_filter("Person")

    chipless_fields = ("q", "person")
    chipless_filters = ("person",)
