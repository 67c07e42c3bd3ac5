"""Formats memories for a prompt, so that no memory's text can end the block, or pass for another part of the prompt."""

from collections.abc import Sequence

import regex

from memadmin.agents.models import Agent
from memadmin.backends.memory import Memory

DEFAULT_HEADING = "Mem0 memories:"

# A tag, or a model's own marker such as <|im_end|>. An address in angle brackets is neither.
_TAG = regex.compile(
    r"(?i)<(?=\p{Cf}| ?/|[|｜]|!--|[a-z_][\w:\p{Cf}-]{0,60}(?:\s[^<>]{0,200})?/?>)|\[(?=/?(?:INST|SYSTEM\w*)\])"
)
_FENCE = regex.compile(r"""`{3,}|"{3,}|'{3,}|~{3,}""")
# Control characters, and those that hide text from staff or reverse it.
_UNSEEN = regex.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_HARMLESS = {"<": "‹", "[": "⟦"}


def format_lines(agent: Agent, memories: Sequence[Memory]) -> list[str]:
    lines = [_defuse(memory.wording, agent.context_heading or DEFAULT_HEADING) for memory in memories]
    if not agent.context_dates:
        return lines
    return [f"[{memory.created_at:%Y-%m-%d}] {line}" for memory, line in zip(memories, lines, strict=True)]


def format_block(agent: Agent, memories: Sequence[Memory]) -> str:
    return "\n- ".join([agent.context_heading or DEFAULT_HEADING, *format_lines(agent, memories)]) if memories else ""


def join_lines(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))


def _defuse(text: str, heading: str) -> str:
    line = _UNSEEN.sub("", join_lines(text))
    line = _TAG.sub(lambda opening: _HARMLESS[opening[0]], line)
    line = _FENCE.sub(lambda fence: fence[0][0], line)
    # Where it quotes the heading, it keeps only the words.
    words = " ".join(regex.findall(r"\w+", heading))
    quoted = regex.escape(heading) + "+"
    return regex.sub(quoted, lambda _: f"({words})", line, flags=regex.IGNORECASE) if words != heading else line
