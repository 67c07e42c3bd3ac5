"""The made-up traffic of the demo's agents, so that Traces and Agents have something to show."""

import random
from collections.abc import Callable
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from memadmin.agents.filters.filter_parser import check_tenant_id
from memadmin.agents.models import Key
from memadmin.agents.profiles import default_scope
from memadmin.agents.usage import activity, daily_reads
from memadmin.backends.contract import RELEVANT_SCORE
from memadmin.backends.filters import Condition, Field, Op, all_of, equals
from memadmin.core.access import Access
from memadmin.core.errors import Problem
from memadmin.memories import agent_memories
from memadmin.memories.traces import recorder
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question
from memadmin.people.models import Person
from memadmin.site.demo import content
from memadmin.tenants.models import Tenant

DAYS = 13
QUESTIONS_PER_PERSON = 7


def ask_questions(app: Tenant, file: str, user_id: str, *, as_agent: Callable[[str], Access]) -> None:
    """Ask two weeks of questions about a person. Each runs the real search, and leaves its trace."""
    plan = content.load_file("questions")[file]
    rng = random.Random(f"{file} {user_id}")
    context_agent, search_agent = map(as_agent, plan["agents"])
    where = equals(Field.USER_ID, user_id)
    for turn in reversed(range(QUESTIONS_PER_PERSON)):
        text = plan["questions"][turn % len(plan["questions"])]
        at = timezone.now() - timedelta(days=rng.uniform(1, DAYS) if turn else rng.uniform(0.02, 1))
        access = search_agent if turn % 2 else context_agent
        kind = Trace.Kind.SEARCH if turn % 2 else Trace.Kind.CONTEXT
        asked = Question(text, where, 10, RELEVANT_SCORE) if turn % 2 else Question(text, where, 5)
        by_then = all_of(where, Condition(Field.CREATED_AT, Op.LTE, at))
        hits = agent_memories.search(access, text, by_then, limit=asked.limit, threshold=asked.threshold)
        recorder.record_trace(access, app, kind, asked, [(hit.memory, hit.score) for hit in hits], at=at)


def add_calls() -> None:
    """Record a morning's calls by each key."""
    now = timezone.now()
    Key.objects.update(created_at=F("created_at") - timedelta(days=240))
    keys = list(Key.objects.select_related("agent__tenant").order_by("pk"))
    for number, key in enumerate(keys, start=1):
        tenant = key.agent.tenant
        people = Person.objects.filter(project=tenant.project, app_id=tenant.app_id or "", alias_of=None).order_by("pk")
        identities = people.values_list("project_id", "app_id", "user_id")
        asked_about = [daily_reads.identify_person(*identity) for identity in identities]
        for call in range(600 // number, 0, -1):
            at = now - timedelta(minutes=call + 7 * number**2)
            activity.count_call(key, at)
            if call % 5 == 0:
                activity.count_write(key, at)
            elif asked_about:
                activity.count_read(key, at, [asked_about[call % len(asked_about)]])
    # The first agent makes two common mistakes, and gets the real answers to them.
    first = keys[0]
    mistakes = {
        "/v2/memories/search/": lambda: check_tenant_id(first.agent.tenant, "project_id", "proj_at_mem0"),
        "/agent/v1/context/": lambda: default_scope.get_scope_ids(first.agent, default_scope.Sender()),
    }
    for number, (route, mistake) in enumerate(mistakes.items(), start=1):
        try:
            mistake()
        except Problem as problem:
            for turn in range(12 // number**2, 0, -1):
                at = now - timedelta(hours=(turn - 1) ** 2, minutes=20 * number)
                activity.count_refusal(first, at, route=route, status=problem.status, message=str(problem))
                activity.count_traffic(first.pk, at, calls=1, errors=1)
    activity.flush()
