"""import-linter keeps the stores' modules private. This covers what it cannot see: an open store that is handed out."""

import ast
from pathlib import Path

import memadmin

SOURCE = Path(memadmin.__file__).parent
# The ways to get hold of a `Backend` from `Stores`.
BACKEND_ATTRIBUTES = {"backends", "remotes", "get_backend", "only_backend", "ask_backends"}


def find_backend_uses(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Attribute(attr=name) if name in BACKEND_ATTRIBUTES:
                yield name
            case ast.alias(name="Backend"):
                yield "Backend"
            case ast.Call(func=ast.Attribute(attr="client")):
                yield "client"


def test_only_memories_calls_a_backend():
    uses = {(path.relative_to(SOURCE), name) for path in SOURCE.rglob("*.py") for name in find_backend_uses(path)}
    assert {name for path, name in uses if path.parts[0] == "memories"} == {*BACKEND_ATTRIBUTES, "Backend", "client"}
    outside = {(path.parts[0], name) for path, name in uses if path.parts[0] not in ("backends", "memories")}
    assert outside == {("tenants", "client")}  # It pings Mem0 to test a connection, and reads no memory.
