"""Two weeks of questions to the demo's agents. Each runs the real search, and leaves its trace."""

import random
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from memadmin.backends.contract import RELEVANT
from memadmin.backends.filters import Condition, Field, Op, all_of, equals
from memadmin.core.access import Access
from memadmin.memories import agent_memories
from memadmin.memories.traces import recorder
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question
from memadmin.site.demo import content
from memadmin.tenants.models import Tenant

DAYS = 13
QUESTIONS_PER_PERSON = 7  # Questions for each person.


def ask_questions(app: Tenant, file: str, user_id: str, *, as_agent: Callable[[str], Access]) -> None:
    plan, rng = content.load_file("questions")[file], random.Random(f"{file} {user_id}")
    talker, searcher = map(as_agent, plan["agents"])
    for turn in reversed(range(QUESTIONS_PER_PERSON)):
        text, theirs = plan["questions"][turn % len(plan["questions"])], equals(Field.USER_ID, user_id)
        at = timezone.now() - timedelta(days=rng.uniform(1, DAYS) if turn else rng.uniform(0.02, 1))
        if turn % 2:
            access, kind, asked = searcher, Trace.Kind.SEARCH, Question(text, theirs, 10, RELEVANT)
        else:
            access, kind, asked = talker, Trace.Kind.CONTEXT, Question(text, theirs, 5)
        by_then = all_of(theirs, Condition(Field.CREATED_AT, Op.LTE, at))
        hits = agent_memories.search(access, text, by_then, limit=asked.limit, threshold=asked.threshold)
        recorder.note(access, app, kind, asked, [(hit.memory, hit.score) for hit in hits], at=at)
