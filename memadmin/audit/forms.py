"""The filters of the audit log, and the form that looks up a person's readers."""

from django import forms

from memadmin.audit import log
from memadmin.core.web.forms import FilterForm, choice_filter, day_end, day_filter, day_start, text_filter
from memadmin.tenants.middleware import StaffRequest
from memadmin.trail.actions import READS, Action
from memadmin.trail.models import Event

_CHANGES = {action for action in Action if action.startswith(("memory.", "person."))} - READS
_KINDS = {"": set(Action), "changes": _CHANGES, "reads": READS, "access": set(Action) - READS - _CHANGES}


class AuditFilters(FilterForm):
    kind = forms.ChoiceField(required=False, choices=[(kind, kind.capitalize() or "All") for kind in _KINDS])
    actor = choice_filter("Actor")
    action = choice_filter("Action", Action.choices)
    outcome = choice_filter("Outcome", Event.Outcome.choices)
    person = text_filter("Person", placeholder="Their id")
    memory = text_filter("Memory", placeholder="Its id")
    since = day_filter("From")
    until = day_filter("To")

    chipless_fields = chipless_filters = ("kind",)

    def __init__(self, request: StaffRequest) -> None:
        super().__init__(request)
        actors, is_whole = log.list_actors(request.access, request.GET.get("actor", ""))
        self.fields["actor"] = choice_filter("Actor", actors)
        if not is_whole:
            self.fields["actor"].help_text = "Choose a tenant to see all of its actors."

    def to_query(self) -> log.AuditQuery:
        data = self.cleaned_data
        actions = [action for action in _KINDS[data["kind"]] if data["action"] in ("", action)]
        return log.AuditQuery(
            actor=data["actor"],
            outcome=data["outcome"],
            actions=actions if data["kind"] or data["action"] else None,
            person=data["person"],
            memory=data["memory"],
            since=day_start(data["since"]) if data["since"] else None,
            until=day_end(data["until"]) if data["until"] else None,
        )


class ReadersForm(FilterForm):
    person = text_filter("Person", "Their id, or their hash from the log. It also finds someone who was erased.")
