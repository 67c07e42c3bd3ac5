import pytest
from django.core.management import CommandError

from memadmin.agents.models import Agent, Key

TYPED = {
    "scope_mode": (" Both ", "both"),
    "user_id": (" Alice ", "Alice"),
    "agent_id": ("brand", "brand"),
    "room_as_run": ("true", True),
    "context_limit": ("12", 12),
    "context_heading": (" What we  know: ", "What we know:"),
    "context_dates": ("yes", True),
    "auto_save": ("yes", True),
    "read_only": ("1", True),
    "allow_wipe": ("TRUE", True),
    "allow_webhooks": ("true", True),
    "namespace_mode": ("shared", "shared"),
    "shared_namespace": ("team", "team"),
    "auto_capture": ("false", False),
    "capture_patterns": ("bt.*, ai.*.result", ["bt.*", "ai.*.result"]),
    "capture_rules": (
        '{"bt.tick": {"class": "Working", "tags": ["a"]}}',
        {"bt.tick": {"class": "working", "tags": ["a"]}},
    ),
}


@pytest.fixture
def key_add(run, project):
    def key_add(*assignments):
        run("key", "add", project.path, "--agent", "ada", *(f"--set={each}" for each in assignments))
        return Agent.objects.get()

    return key_add


def test_key_add_sets_every_field_and_a_later_key_keeps_them(key_add):
    key_add(*(f"{name}={typed}" for name, (typed, _) in TYPED.items()))
    agent = key_add()
    assert {name: getattr(agent, name) for name in Agent.SETTINGS} == {name: kept for name, (_, kept) in TYPED.items()}


@pytest.mark.parametrize(
    ("name", "empty"),
    [("user_id", ""), ("agent_id", ""), ("shared_namespace", ""), ("capture_patterns", []), ("capture_rules", {})],
)
def test_a_blank_value_clears_a_field(key_add, name, empty):
    key_add(f"{name}={TYPED[name][0]}")
    assert getattr(key_add(f"{name}="), name) == empty


def test_patterns_may_be_json(key_add):
    assert key_add('capture_patterns=["a.*", "b"]').capture_patterns == ["a.*", "b"]


@pytest.mark.parametrize(
    "assignment",
    [
        *("scope_mode=room", "scope_mode=", "namespace_mode=all", "user_id=*", "auto_save=maybe", "colour=red"),
        *("context_limit=0", "context_limit=1001", "context_limit=many", "context_limit="),
        *("capture_patterns=[1.5]", "capture_patterns=[", "capture_rules=[]", "capture_rules={"),
        *('capture_rules={"a": {"class": "odd"}}', 'capture_rules={"a": {"skp": true}}', 'capture_rules={"a": 1}'),
    ],
)
def test_a_bad_value_is_refused_by_field_and_makes_nothing(key_add, assignment):
    with pytest.raises(CommandError, match=assignment.partition("=")[0]):
        key_add(assignment)
    assert not Agent.objects.exists()
    assert not Key.objects.exists()
