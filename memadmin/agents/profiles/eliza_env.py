"""Sets an agent up from the `.env` of a bot that runs ElizaOS's Mem0 plugin. Only the names below are ever read."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from memadmin.agents.models import Agent
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid
from memadmin.core.validation import clean_id
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant

PROFILE_VARIABLES = {
    "scope_mode": "MEM0_SCOPE_MODE",
    "user_id": "MEM0_USER_ID",
    "agent_id": "MEM0_AGENT_ID",
    "room_as_run": "MEM0_USE_ROOM_ID_AS_RUN_ID",
    "auto_save": "MEM0_AUTO_SAVE",
}
ORG, PROJECT, APP = "MEM0_ORG_ID", "MEM0_PROJECT_ID", "MEM0_APP_ID"
_VARIABLES = (*PROFILE_VARIABLES.values(), ORG, PROJECT, APP)
_NAME = re.compile(rf"(?<![\w.])({'|'.join(_VARIABLES)})(?!\w)", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"(?<=\s)({'|'.join(_VARIABLES)})\s*=")


@dataclass(frozen=True, repr=False)
class EnvSetup:
    agent: Agent
    taken: dict[str, str]
    obstacles: list[str]  # Why the bot's calls would still be refused.
    unread: list[int]  # The numbers of the lines that set nothing and are no comment.

    @property
    def app_id(self) -> str | None:
        return self.agent.tenant.app_id or self.taken.get(APP)


def set_up_agent(access: Access, tenant: Tenant, name: str, text: str) -> EnvSetup:
    """Save a profile from the file. What it leaves out goes back to its default, which the bot runs with."""
    text = text.removeprefix("\ufeff")
    unread = list(_find_unread_lines(text))
    taken = _read_variables(text)
    settings = {field: taken.get(variable, getattr(Agent(), field)) for field, variable in PROFILE_VARIABLES.items()}
    adopting = [
        owner for variable, owner in _get_id_owners(tenant).items() if variable in taken and _may_adopt(access, owner)
    ]
    with locked(tenant.lock_path, *(owner.lock_path for owner in adopting)):
        for owner in adopting:
            owner.refresh_from_db(fields=["mem0_id"])
        try:
            agent = save_profile(access, tenant, name, settings)
        except Invalid as problem:
            if problem.field not in PROFILE_VARIABLES:
                raise
            allowed = "user, agent or both" if problem.field == "scope_mode" else "true or false"
            raise Invalid(f"{PROFILE_VARIABLES[problem.field]} must be {allowed}.", field="env") from None
        return EnvSetup(agent, taken, list(_adopt_ids(access, tenant, taken)), unread)


def _find_unread_lines(text: str) -> Iterator[int]:
    """Yield the numbers of unreadable lines. Refuse one meant for the profile, or a default would silently apply."""
    for binding in parse_stream(io.StringIO(text, newline=None)):
        written = binding.original.string
        number = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        is_unread = binding.error or (binding.key and binding.value is None)
        lost = _NAME.search(written) if is_unread else _find_misread(binding)
        if lost:
            advice = f"Write {lost[1].upper()}=value on a line of its own, and close any quotation mark."
            raise Invalid(f"Line {number} cannot be read. {advice}", field="env")
        if is_unread:
            yield number


def _find_misread(binding: Binding) -> re.Match[str] | None:
    """Find one of our variables in another name, as in `$env:MEM0_USER_ID`, or in the value of another variable."""
    in_name = None if binding.key in _VARIABLES else _NAME.search(binding.key or "")
    return in_name or _ASSIGNMENT.search(binding.value or "")


def _read_variables(text: str) -> dict[str, str]:
    # Without interpolation, which would copy the file's secrets, or this server's, into a profile.
    found = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    if not any(name.startswith("MEM0_") for name in found):
        raise Invalid("No line sets a MEM0_ variable. Paste lines like MEM0_SCOPE_MODE=user.", field="env")
    values = {name: (found.get(name) or "").strip() for name in _VARIABLES}
    return {name: _clean_value(name, value) for name, value in values.items() if value}


def _clean_value(name: str, value: str) -> str:
    if "\n" in value:  # An open quote has swallowed the lines below, and perhaps a secret.
        raise Invalid(f"{name} runs over several lines. Close its quotation mark.", field="env")
    if "${" in value:
        raise Invalid(f"{name} refers to another variable. Write its value out.", field="env")
    try:
        return clean_id(value, name)
    except Invalid as problem:
        raise Invalid(str(problem).replace("`", ""), field="env") from None


def _get_id_owners(tenant: Tenant) -> dict[str, Tenant]:
    return dict(zip((ORG, PROJECT), tenant.lineage, strict=False))


def _may_adopt(access: Access, owner: Tenant) -> bool:
    return not owner.mem0_id and access.allows(Permission.MANAGE, owner.parts)


def _adopt_ids(access: Access, tenant: Tenant, taken: Mapping[str, str]) -> Iterator[str]:
    for variable, owner in _get_id_owners(tenant).items():
        mem0_id = taken.get(variable)
        if mem0_id in (None, owner.slug, owner.mem0_id):
            continue
        remove = f"Remove {variable} from the bot's file"
        if owner.mem0_id:  # Other bots may be sending that one.
            yield f"This {owner.level} already has another id at Mem0, which was kept. {remove}."
        elif not access.allows(Permission.MANAGE, owner.parts):
            yield f"Only the {owner.level}'s admin may set its id at Mem0. {remove}, or ask them."
        else:
            tree.configure(access, owner, {"mem0_id": mem0_id})
    if tenant.app_id and taken.get(APP, tenant.app_id) != tenant.app_id:
        yield f"{APP} names another app than “{tenant.app_id}”. Change it, or set the agent up in that app."
