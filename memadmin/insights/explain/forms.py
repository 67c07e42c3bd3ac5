"""The filters of the list of traces, and the forms that replay a search."""

from dataclasses import replace

from django import forms

from memadmin.agents.filters.filter_parser import parse_filters
from memadmin.backends.memory import Memory
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid
from memadmin.core.web.forms import FilterForm, choice_filter, day_filter, text_filter
from memadmin.memories.read import explanations
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question
from memadmin.memories.traces.staff_reads import TraceCriteria
from memadmin.tenants.models import Tenant


class TraceFilters(FilterForm):
    person = text_filter("Person")
    memory = text_filter("Memory")
    agent = text_filter("Agent", placeholder="Its profile's name")
    kind = choice_filter("Kind", Trace.Kind.choices)
    result = choice_filter("Result", [("empty", "Nothing served"), ("served", "Something served")])
    since = day_filter("From (UTC)")
    until = day_filter("To (UTC)")

    chipless_fields = chipless_filters = ("person", "memory")

    def build_criteria(self) -> TraceCriteria:
        data = self.cleaned_data
        empty = {"empty": True, "served": False}.get(data["result"])
        return TraceCriteria(
            data["person"], data["memory"], data["agent"], data["kind"], empty, data["since"], data["until"]
        )


class ReplayStartForm(FilterForm):
    trace = forms.IntegerField(required=False, min_value=1, max_value=2**62)
    memory = text_filter("Memory")
    suggested = forms.BooleanField(required=False)


class ReplayForm(forms.Form):
    """The search to replay. A blank field stays as in the trace or, without one, as the memory's own scope has it."""

    query = forms.CharField(required=False, max_length=2000, widget=forms.TextInput({"autocomplete": "off"}))
    limit = forms.IntegerField(required=False, min_value=1, max_value=limits.ITEMS)
    threshold = forms.FloatField(required=False, min_value=0, max_value=1)
    filters = forms.CharField(
        label="Another scope",
        required=False,
        max_length=4000,
        widget=forms.TextInput({"autocomplete": "off", "placeholder": '{"user_id": "alice"}'}),
    )

    def build_question(self, traced: Question | None, memory: Memory | None, project: Tenant) -> Question | None:
        """Return the search to run, or None while there is nothing to ask."""
        data = self.cleaned_data
        if traced:
            question = traced
        elif memory and data["query"]:
            question = Question("", explanations.build_scope_filter(memory), limits.DEFAULT_TOP_K)
        else:
            return None
        changes = {name: data[name] for name in ("query", "limit", "threshold") if data[name] not in (None, "")}
        if data["filters"]:
            filters = validation.load_json(data["filters"], "The filter")
            if not isinstance(filters, dict):
                raise Invalid("The filter must be a JSON object, in Mem0's grammar.", field="filters")
            changes |= {"where": parse_filters(project, filters), "text_contains": ""}
        return replace(question, **changes)
