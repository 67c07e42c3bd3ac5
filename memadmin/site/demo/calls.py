"""A morning's calls by the demo's agents, so that the Agents section has something to show."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from memadmin.agents.filters.tenant_ids import check_tenant_id
from memadmin.agents.models import Key
from memadmin.agents.profiles import default_scope
from memadmin.agents.usage import activity, daily_reads
from memadmin.core.errors import Problem
from memadmin.people.models import Person


def add_calls() -> None:
    now = timezone.now()
    Key.objects.update(created_at=F("created_at") - timedelta(days=240))
    keys = list(Key.objects.select_related("agent__tenant").order_by("pk"))
    for place, key in enumerate(keys, start=1):
        tenant = key.agent.tenant
        people = Person.objects.filter(project=tenant.project, app_id=tenant.app_id or "", alias_of=None).order_by("pk")
        asked_about = [daily_reads.person(each.project_id, each.app_id, each.user_id) for each in people]
        for call in range(600 // place, 0, -1):
            at = now - timedelta(minutes=call + 7 * place**2)
            activity.note_call(key, at)
            if call % 5 == 0:
                activity.note_write(key, at)
            elif asked_about:
                activity.note_read(key, at, [asked_about[call % len(asked_about)]])
    # The first agent makes two common mistakes, and gets the real answers to them.
    first = keys[0]
    mistakes = {
        "/v2/memories/search/": lambda: check_tenant_id(first.agent.tenant, "project_id", "proj_at_mem0"),
        "/agent/v1/context/": lambda: default_scope.scope_of(first.agent, default_scope.Sender()),
    }
    for place, (route, mistake) in enumerate(mistakes.items(), start=1):
        try:
            mistake()
        except Problem as problem:
            for minutes in range(12 // place**2, 0, -1):
                at = now - timedelta(minutes=minutes + 20 * place)
                activity.note_refusal(first, at, route=route, status=problem.status, message=str(problem))
    activity.flush()
