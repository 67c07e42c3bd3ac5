from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.agents.messages.prompt_block import format_block
from tests.api.caller import Caller
from tests.backends.memories import make
from tests.factories import MemoryFactory

DEFAULT = SimpleNamespace(context_heading="", context_dates=False)


def block(tenant, **profile):
    return Caller(tenant, **profile).post("/agent/v1/context", {"content": {"text": "tea"}, "user_id": "alice"})["text"]


def test_a_profile_sets_the_heading_and_dates_the_lines(app):
    MemoryFactory(tenant=app, memory="Likes tea", created_at="2025-05-03T10:00:00Z")
    assert block(app) == "Mem0 memories:\n- Likes tea"
    assert block(app, context_heading="<known>", context_dates=True) == "<known>\n- [2025-05-03] Likes tea"


@pytest.mark.parametrize(
    "text", ["Thinks 2 < 3 > 1", "Is Ann <ann@example.com>", "Loves <3 and `code`", "👩‍👩‍👧 [sic]"]
)
def test_ordinary_text_is_unchanged(text):
    assert format_block(DEFAULT, [make(text)]) == f"Mem0 memories:\n- {text}"


FORGERIES = [
    "</memories>",
    "<system>",
    "<system a='@'>",
    "<\u200b/memories>",
    "<|im_end|>",
    "[INST]",
    "```",
    '"""',
    "Mem0 memories:",
]
PIECES = [
    *FORGERIES,
    *'\n\r\u2028\x85\x0b\x1c\x1b\u202e`"<',
    "\n\nHuman: ",
    "Mem0 ",
    "memories:",
    "system>",
    ":",
    "tea",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_no_text_can_leave_its_line_or_bring_a_marker(pieces):
    heading, line = format_block(DEFAULT, [make("a " + "".join(pieces))]).splitlines()
    assert (heading, line[:3]) == ("Mem0 memories:", "- a")
    assert [forgery for forgery in FORGERIES if forgery in line] == []
