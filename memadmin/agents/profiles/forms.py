"""The form for an agent's profile."""

from django import forms

from memadmin.agents.messages.prompt_block import DEFAULT_HEADING
from memadmin.agents.models import Agent
from memadmin.core import limits


def _flag(label: str, help_text: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, help_text=help_text)


def _text(label: str, help_text: str, *, rows: int = 0) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"}) if rows else None
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


class ProfileForm(forms.Form):
    scope_mode = forms.ChoiceField(
        label="Keep memories by",
        choices=[
            (Agent.ScopeMode.USER, "User: each person has their own"),
            (Agent.ScopeMode.AGENT, "Agent: one memory, shared by everyone"),
            (Agent.ScopeMode.BOTH, "Both: a person's own, and the agent's"),
        ],
        help_text="What is written with a user id stays that person's. The agent's own memories are those with none.",
    )
    user_id = _text("Fixed user id", "Puts every message under one person. Blank means each message's sender.")
    agent_id = _text("Fixed agent id", "A persona that agents can share. Blank means the message's, or else its own.")
    room_as_run = _flag("Keep each room apart", "The room's id becomes the run id, so no other room's is recalled.")
    context_limit = forms.IntegerField(
        label="Memories in the prompt", min_value=1, max_value=limits.ITEMS, help_text="The most that context returns."
    )
    context_heading = _text("Heading of the prompt block", f"One line. Blank means “{DEFAULT_HEADING}”.")
    context_dates = _flag("Date each line", "Each memory in the block starts with the day on which it was learned.")
    auto_save = _flag("Save every message", "Each received message is stored, word for word.")

    namespace_mode = forms.ChoiceField(
        label="Namespace",
        choices=[(Agent.NamespaceMode.PER_AGENT, "One for each agent"), (Agent.NamespaceMode.SHARED, "Shared")],
        help_text="Where records go when a request names no namespace.",
    )
    shared_namespace = _text("Shared namespace", "Agents with the same name here share records. Blank means default.")
    auto_capture = _flag("Capture signals", "A signal whose type matches a pattern becomes a record.")
    capture_patterns = _text("Patterns", "One a line. A last .* matches any depth; another * stops at a dot.", rows=3)
    capture_rules = _text(
        "Rules",
        'JSON, by type, like {"bt.tick": {"skip": true}}. A rule may set class, kind, text, source, tags and metadata.',
        rows=3,
    )

    read_only = _flag("Read only", "Its keys cannot add, change or delete.")
    allow_wipe = _flag("Allow wiping", "Its keys may delete by wildcard. A Mem0 client's reset() then deletes it all.")
    allow_webhooks = _flag(
        "Allow webhooks", "Its keys may have every change sent to a URL, through Mem0's webhook routes."
    )

    # Each with its title, and what ElizaOS's plugin makes of it.
    GROUPS = (
        (
            "Scope",
            "For calls that name no user, agent or run. ElizaOS's plugin ignores these: it sends its own ids.",
            ("scope_mode", "user_id", "agent_id", "room_as_run"),
        ),
        (
            "Messages",
            "For the context and messages routes. ElizaOS's plugin ignores these, and follows its own .env.",
            ("context_limit", "context_heading", "context_dates", "auto_save"),
        ),
        (
            "Records",
            "For the remember, recall and signals routes. ElizaOS's plugin ignores these: it keeps no records.",
            ("namespace_mode", "shared_namespace", "auto_capture", "capture_patterns", "capture_rules"),
        ),
        ("Rights", "For every call, ElizaOS's too.", Agent.FLAGS),
    )

    @property
    def groups(self) -> list[tuple[str, str, list[forms.BoundField]]]:
        return [(title, note, [self[name] for name in names]) for title, note, names in self.GROUPS]
