"""The scope that a profile gives a call which names no user, agent, run or namespace of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memadmin.agents.models import Agent, Key
from memadmin.backends.filters import Field, Filter, Not, all_of, any_of, equals, present
from memadmin.core.errors import Forbidden, Invalid

SCOPE_IDS = ("user_id", "agent_id", "run_id")


@dataclass(frozen=True, repr=False)
class Sender:
    """The ids that came with a message."""

    user_id: str | None = None
    agent_id: str | None = None
    room_id: str | None = None
    typed_arguments: bool = False  # The call's arguments are the sender's own text, so they cannot leave the scope.


def confine_profile(key: Key) -> None:
    """Make a confined key's person the default of its calls. The change to the profile is never saved."""
    if key.person:
        key.agent.user_id = key.user_id
        if key.agent.scope_mode == Agent.ScopeMode.AGENT:
            key.agent.scope_mode = Agent.ScopeMode.BOTH


def get_agent_id(agent: Agent, sender: Sender) -> str:
    return agent.agent_id or sender.agent_id or agent.default_id


def get_scope_ids(agent: Agent, sender: Sender) -> dict[str, str]:
    """Return the ids that a write gets."""
    user_id = agent.user_id or sender.user_id
    if agent.scope_mode == Agent.ScopeMode.USER and not user_id:
        raise Invalid(
            "Say whose memories you mean. This agent keeps them by user, "
            "and neither the request nor its profile has a `user_id`.",
            code="no_scope",
            field="user_id",
        )
    ids = {
        "user_id": user_id if agent.scope_mode != Agent.ScopeMode.AGENT else None,
        "agent_id": get_agent_id(agent, sender) if agent.scope_mode != Agent.ScopeMode.USER else None,
        "run_id": sender.room_id if agent.room_as_run else None,
    }
    return {name: value for name, value in ids.items() if value}


def get_write_scope(agent: Agent, sender: Sender) -> dict[str, str]:
    """Return a write's ids and the person it came from, whom erasure follows even if the scope names nobody."""
    subject = agent.user_id or sender.user_id
    return get_scope_ids(agent, sender) | ({"subject": subject} if subject else {})


def build_read_filter(agent: Agent, sender: Sender) -> Filter:
    """Return the filter for a read. What has a `user_id` stays that person's, so the agent's own have none."""
    ids = get_scope_ids(agent, sender)
    owners: list[Filter] = [equals(Field.USER_ID, ids["user_id"])] if "user_id" in ids else []
    if "agent_id" in ids:
        owners.append(all_of(equals(Field.AGENT_ID, ids["agent_id"]), Not(present(Field.USER_ID))))
    return all_of(any_of(*owners), *([equals(Field.RUN_ID, ids["run_id"])] if "run_id" in ids else []))


def build_change_filter(agent: Agent, sender: Sender) -> Filter:
    """Return the part of the read scope that a sender's own words may change: none of what came from someone else."""
    ids = get_write_scope(agent, sender)
    if "user_id" in ids:
        return all_of(build_read_filter(agent, sender), equals(Field.USER_ID, ids["user_id"]))
    own = [equals(Field.SUBJECT, ids["subject"])] if "subject" in ids else []
    return all_of(build_read_filter(agent, sender), any_of(*own, Not(present(Field.SUBJECT))))


def out_of_scope_error(field: str) -> Forbidden:
    message = f"`{field}` in a message's text cannot differ from the message's own. Send it in `content.args`."
    return Forbidden(message, code="out_of_scope", field=field)


def fill_default_scope(agent: Agent, sender: Sender | None, row: Mapping[str, Any]) -> dict[str, Any]:
    """Return an add's fields, with the default scope unless they name one. Mem0's routes have no sender."""
    if sender and sender.typed_arguments:
        scope = get_write_scope(agent, sender)
        for name in SCOPE_IDS:
            if row.get(name) not in (None, scope.get(name)):
                raise out_of_scope_error(name)
        return {**row, **scope}
    if not any(row.get(name) for name in SCOPE_IDS):
        return {**row, **(get_write_scope(agent, sender or Sender()) if _has_default_scope(agent, sender) else {})}
    if sender and not row.get("user_id"):
        return {**row, "subject": agent.user_id or sender.user_id}
    return dict(row)


def narrow_to_default_scope(agent: Agent, sender: Sender | None, where: Filter) -> Filter:
    """Keep a filter that names no user, agent or run to the default scope."""
    return all_of(build_read_filter(agent, sender or Sender()), where) if _has_default_scope(agent, sender) else where


def _has_default_scope(agent: Agent, sender: Sender | None) -> bool:
    """Say whether there is a scope to add. If not, the service decides: on Mem0's routes an `app_id` is a scope."""
    return bool(sender or agent.user_id or agent.scope_mode != Agent.ScopeMode.USER)


def get_namespace(agent: Agent, named: str | None = None, *, agent_id: str | None = None) -> str:
    """Return a record's namespace. `named` and `agent_id` are what the request gave, if anything."""
    if named:
        return named
    if agent.namespace_mode == Agent.NamespaceMode.SHARED:
        return f"shared:{agent.shared_namespace.strip() or 'default'}"
    return f"agent:{get_agent_id(agent, Sender(agent_id=agent_id))}"


def get_placement_fields(
    agent: Agent, *, namespace: str | None, agent_id: str | None, user_id: str | None
) -> dict[str, str]:
    """Return the fields that say where a record goes, who wrote it, and whom it came from."""
    subject = user_id or agent.user_id
    fields = {"namespace": get_namespace(agent, namespace, agent_id=agent_id)}
    fields["agent_id"] = get_agent_id(agent, Sender(agent_id=agent_id))
    return fields | ({"subject": subject} if subject else {})
