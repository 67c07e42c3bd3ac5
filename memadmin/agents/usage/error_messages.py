"""Makes an error's message fit to keep. It may quote a caller's own option or metadata key, which can be anything."""

import re
from collections.abc import Collection

from memadmin.agents import mem0_options
from memadmin.agents.models import Agent
from memadmin.backends.serialization import CLEANERS

MAX_LENGTH = 400

_API_WORDS = frozenset({
    *CLEANERS, *Agent.SETTINGS, "score",
    *(name for operation in mem0_options.Operation for name in mem0_options.get_rules(operation)),
    *("org_id", "project_id", "mem0_id", "memory_id", "room_id", "entityId", "agentId", "roomId", "id", "type", "data"),
    *("messages", "memories", "role", "text", "query", "filters", "fields", "feedback", "infer", "async_mode", "time"),
    *("limit", "offset", "top_k", "threshold", "page", "page_size", "order", "since", "until", "classes", "kinds"),
    *("tags_any", "tags_all", "text_contains", "name", "email", "aliases", "AND", "OR", "NOT", "in", "*"),
    *("Retry-After", "memadmin key add"),
})  # fmt: skip
_QUOTATION = re.compile(r'`([^`]*)`|“([^”]*)”|"')
_STEP = re.compile(r"\[\d+\]\.?|\.")


def remove_quotations(message: str, names: Collection[str] = ()) -> str:
    """Leave out each quotation that is neither one of the API's own words nor one of `names`."""
    for match in _QUOTATION.finditer(message):
        quoted = match[1] or match[2] or ""
        if quoted not in names and not (quoted and _API_WORDS.issuperset(filter(None, _STEP.split(quoted)))):
            # Up to the very last mark, because what is quoted may contain marks of its own.
            end = max(map(message.rfind, '`”"'))
            return f"{message[: match.start()]}(not kept){message[end + 1 :]}"[:MAX_LENGTH]
    return message[:MAX_LENGTH]
