"""Code to copy, filled in for one agent. Each value is quoted as its language needs."""

import json
import re
import shlex
from dataclasses import replace

from memadmin.agents.models import Agent
from memadmin.agents.profiles import default_scope
from memadmin.agents.profiles.default_scope import Sender
from memadmin.agents.profiles.eliza_env import APP, ORG, PROFILE_VARIABLES, PROJECT

_SENDER = Sender(user_id="alice", room_id="room-1")
_FACT = "I am allergic to peanuts."
_QUESTION = "Am I allergic to anything?"


def build_snippets(agent: Agent, host: str, token: str | None = None, *, user_id: str = "") -> dict[str, str]:
    """Return the snippets by title. With no token, they read the key from `MEM0_API_KEY`.

    `user_id` is the person whom the key is confined to.
    """
    sender = replace(_SENDER, user_id=user_id or _SENDER.user_id)
    return {
        "curl": _format_curl(sender, host, token),
        "Python": _format_python(agent, sender, host, token),
        "JavaScript": _format_javascript(agent, sender, host, token),
        "ElizaOS .env": _format_eliza_env(agent, host, token),
        **_format_mcp_settings(f"{host}/mcp", token),
    }


def _format_mcp_settings(url: str, token: str | None) -> dict[str, str]:
    server = {"url": url, "headers": {"Authorization": f"Bearer {token or '${env:MEM0_API_KEY}'}"}}
    header = f'--header "Authorization: Bearer {token or "$MEM0_API_KEY"}"'
    return {
        "MCP: Claude Code": f"claude mcp add --transport http memory {shlex.quote(url)} {header}",
        "MCP: Cursor, in .cursor/mcp.json": json.dumps({"mcpServers": {"memory": server}}, indent=2),
        "MCP: VS Code, in .vscode/mcp.json": json.dumps({"servers": {"memory": {"type": "http", **server}}}, indent=2),
        "MCP: Codex, in ~/.codex/config.toml": (
            f'[mcp_servers.memory]\nurl = {_quote(url)}\nbearer_token_env_var = "MEM0_API_KEY"'
        ),
    }


def _format_curl(sender: Sender, host: str, token: str | None) -> str:
    body = {"user_id": sender.user_id, "room_id": sender.room_id, "content": {"text": _QUESTION}}
    return (
        f"curl {shlex.quote(f'{host}/agent/v1/context')} \\\n"
        f'  -H "Authorization: Token {token or "$MEM0_API_KEY"}" \\\n'
        "  -H 'Content-Type: application/json' \\\n"
        f"  -d {shlex.quote(json.dumps(body))}"
    )


def _format_python(agent: Agent, sender: Sender, host: str, token: str | None) -> str:
    key = f"api_key={_quote(token)}, " if token else ""
    ids = ", ".join(f"{name}={_quote(value)}" for name, value in default_scope.get_scope_ids(agent, sender).items())
    client = f"client = MemoryClient({key}host={_quote(host)})\n"
    add = "" if agent.read_only else f"client.add({_quote(_FACT)}, {ids})\n"
    search = f"print(client.search({_quote(_QUESTION)}, filters={_format_filters(agent, sender)}))"
    return f"from mem0 import MemoryClient\n\n{client}{add}{search}"


def _format_javascript(agent: Agent, sender: Sender, host: str, token: str | None) -> str:
    key = _quote(token) if token else "process.env.MEM0_API_KEY"
    scope = default_scope.get_scope_ids(agent, sender)
    ids = ", ".join(f"{name.replace('_id', 'Id')}: {_quote(value)}" for name, value in scope.items())
    client = f"const client = new MemoryClient({{ apiKey: {key}, host: {_quote(host)} }});\n"
    add = f'await client.add([{{ role: "user", content: {_quote(_FACT)} }}], {{ {ids} }});\n'
    search = f"console.log(await client.search({_quote(_QUESTION)}, {{ filters: {_format_filters(agent, sender)} }}));"
    return 'import { MemoryClient } from "mem0ai";\n\n' + client + ("" if agent.read_only else add) + search


def _format_eliza_env(agent: Agent, host: str, token: str | None) -> str:
    tenant = agent.tenant
    variables = {
        "MEM0_BASE_URL": host,
        "MEM0_API_KEY": token or "YOUR_KEY",
        ORG: tenant.org.mem0_id or tenant.org.slug,
        PROJECT: tenant.project.mem0_id or tenant.project.slug,
        APP: tenant.app_id or "",
        **{variable: getattr(agent, field) for field, variable in PROFILE_VARIABLES.items()},
    }
    return "\n".join(f"{name}={_quote_env_value(value)}" for name, value in variables.items() if value != "")


def _format_filters(agent: Agent, sender: Sender) -> str:
    ids = default_scope.get_scope_ids(agent, sender)
    owners = [{name: ids[name]} for name in ("user_id", "agent_id") if name in ids]
    where = {"OR": owners} if len(owners) > 1 else owners[0]
    return _quote({"AND": [where, {"run_id": ids["run_id"]}]} if "run_id" in ids else where)


def _quote(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _quote_env_value(value: str | bool) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"[\w.:/@-]+", value) else _quote(value)
