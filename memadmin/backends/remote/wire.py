"""Converts memories to and from Mem0's form. Fields that Mem0 lacks travel in the metadata, under reserved keys."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from memadmin.backends.memory import MERGED, SUPERSEDED, Memory
from memadmin.backends.serialization import clean_fields, to_row
from memadmin.core import times
from memadmin.core.errors import Invalid
from memadmin.core.secrets import keyed_hash

Body = dict[str, Any]  # The JSON of a request, or a part of it.

# One key carries the fields, as JSON text. Mem0 filters only top-level values, so three have keys of their own.
CARRIED = "memadmin"
APP = "memadmin_app"
SUBJECT = "memadmin_subject"
ID = "memadmin_id"
SENT = "memadmin_sent"  # Mem0 copies it to each fact of an add, which tells those from any that others wrote.
_RESERVED = (CARRIED, APP, SUBJECT, ID, SENT)
_ALWAYS_CARRIED = (
    *("categories", "immutable", "namespace", "class", "kind", "content", "tags", "source"),
    *("observed_at", "expires_at", "embedding", "version", "lifecycle_state", "replaced_by"),
)
# Mem0 wants an owner, so a record's namespace, or the lack of any owner, is written as a run.
_NO_OWNER = "memadmin-no-owner"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Dialect:
    """The fields that one kind of Mem0 can store."""

    has_apps: bool
    has_categories: bool
    keeps_times: bool
    own_keys: frozenset[str] = frozenset()  # Metadata keys that it would take for fields of its own.
    keeps_nulls: bool = True


def is_key(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def derive_key(project_id: int, app_id: str | None, namespace: str | None, memory_id: str) -> str:
    """Return a memory's key, which is its id at Mem0.

    Any other id gets a key that Mem0 never uses, so that a `HandleRedirect` can lead from it to the real one.
    """
    return memory_id if is_key(memory_id) and not namespace else keyed_hash("remote", project_id, namespace, memory_id)


def derive_run_id(namespace: str) -> str:
    return f"memadmin-{hashlib.sha256(namespace.encode()).hexdigest()[:24]}"


def is_backdated(memory: Memory) -> bool:
    return abs(timezone.now() - memory.created_at) > timedelta(minutes=1)


def encode_text(memory: Memory) -> str:
    """Return the text to send. Mem0 Platform keeps a text only once in a scope, so a record's ends with its id."""
    return memory.wording + _format_suffix(memory.id) if memory.namespace else memory.wording


def encode_update(before: Memory, after: Memory) -> Body:
    """Return the part of an update that both kinds of Mem0 take: the text, and the expiration date if it changed."""
    body = {"text": encode_text(after)}
    return body if after.expiration_date == before.expiration_date else body | to_row(after, ["expiration_date"])


def encode_owners(memory: Memory, dialect: Dialect) -> dict[str, str]:
    if memory.namespace and memory.run_id:
        raise Invalid("At Mem0, a record cannot have a `run_id`: its namespace is kept there.", field="run_id")
    run_id = derive_run_id(memory.namespace) if memory.namespace else memory.run_id
    app_id = memory.app_id if dialect.has_apps else None
    ids = {"user_id": memory.user_id, "agent_id": memory.agent_id, "run_id": run_id, "app_id": app_id}
    return {name: str(value) for name, value in ids.items() if value} or {"run_id": _NO_OWNER}


def encode_metadata(memory: Memory, dialect: Dialect) -> dict[str, Any]:
    for name in _RESERVED:
        if name in memory.metadata:
            raise Invalid(f"The metadata key `{name}` is reserved for memadmin.", code="reserved", field="metadata")
    row = to_row(memory)
    carried = {name: row[name] for name in _ALWAYS_CARRIED if row[name] or (name == "content" and memory.namespace)}
    if memory.key and dialect.has_categories:
        carried["categories"] = row["categories"]  # Even if there are none, since they replace those that Mem0 gave.
    if memory.text is None:
        carried["memory"] = None
    # An edit can move the time, which the server cannot take and the Platform cuts to whole seconds.
    if memory.key or ((memory.origin or is_backdated(memory)) and not dialect.keeps_times):
        carried["created_at"] = row["created_at"]
    plain = _pick_plain_metadata(memory.metadata, dialect)
    unsupported = {name: value for name, value in memory.metadata.items() if name not in plain}
    if unsupported:
        carried["metadata"] = unsupported
    reserved_values = {
        CARRIED: json.dumps(carried, ensure_ascii=False) if carried else None,
        APP: None if dialect.has_apps else memory.app_id,
        SUBJECT: None if memory.user_id else memory.subject,
        ID: memory.origin,
        SENT: memory.sent_at.isoformat() if memory.sent_at else None,
    }
    return plain | {name: value for name, value in reserved_values.items() if value}


def to_memory(project_id: int, item: Mapping[str, Any], dialect: Dialect) -> Memory:
    """Build a memory from Mem0's item. It is taken as it is, even past our limits, if its shape is right."""
    metadata = dict(item.get("metadata") or {})
    reserved = {name: _to_text(metadata.pop(name, None)) for name in _RESERVED}
    carried = _decode_carried(reserved[CARRIED])
    metadata = _pick_plain_metadata(metadata, dialect)
    key = item["id"].lower()
    if not is_key(key):
        raise ValueError("Not one of Mem0's ids.")
    created_at = parse_time(item.get("created_at")) or parse_time(item.get("updated_at")) or times.EPOCH
    user_id = _to_text(item.get("user_id"))
    run_id = _to_text(item.get("run_id") or item.get("session_id"))
    expiry = parse_time(item.get("expiration_date"))
    memory = Memory(
        project_id=project_id,
        id=key,
        key=key,
        origin=reserved[ID],
        sent_at=parse_time(reserved[SENT]),
        text=_to_text(item.get("memory")) or "",
        user_id=user_id,
        agent_id=_to_text(item.get("agent_id")),
        run_id=None if run_id == _NO_OWNER else run_id,
        app_id=_to_text(item.get("app_id")) if dialect.has_apps else reserved[APP],
        subject=user_id or reserved[SUBJECT],
        categories=tuple(filter(None, map(_to_text, item.get("categories") or ()))),
        created_at=created_at,
        updated_at=parse_time(item.get("updated_at")) or created_at,
        expiration_date=times.clean_date(item["expiration_date"], "expiration_date") if expiry else None,
        immutable=item.get("immutable") is True,
    )
    if not (memory.origin and carried.get("namespace") and run_id == derive_run_id(carried["namespace"])):
        carried = {name: value for name, value in carried.items() if name not in ("namespace", "text")}
    if dialect.keeps_times and abs(carried.get("created_at", created_at) - created_at) >= timedelta(seconds=1):
        del carried["created_at"]  # The time has since been changed directly at Mem0.
    memory = replace(memory, **carried | {"metadata": metadata | carried.get("metadata", {})})
    if memory.namespace and memory.origin:
        text = memory.text and memory.text.removesuffix(_format_suffix(memory.origin))
        # A record is replaced only by a write to its id, whatever Mem0 makes of its text.
        return replace(memory, id=memory.origin, run_id=None, text=text, lifecycle_state=None, replaced_by=None)
    state = str(item.get("lifecycle_state")).lower()
    if state not in (SUPERSEDED, MERGED):  # A listing gives at most the link to a memory's replacement.
        state = SUPERSEDED if item.get("replaced_by") else ""
    if state:
        return replace(memory, lifecycle_state=state, replaced_by=_to_text(item.get("replaced_by")))
    return memory


def parse_time(value: object) -> datetime | None:
    with suppress(Invalid):
        return times.clean_time(value, "time")
    return None


def _pick_plain_metadata(metadata: Mapping[str, Any], dialect: Dialect) -> dict[str, Any]:
    """Return the entries that this Mem0 can store as ordinary metadata."""
    allowed = {name: value for name, value in metadata.items() if name not in dialect.own_keys}
    return {name: value for name, value in allowed.items() if value is not None or dialect.keeps_nulls}


def _decode_carried(text: str | None) -> dict[str, Any]:
    """Decode the carried fields.

    Whoever calls Mem0 directly can write anything here, so they never name an owner, and junk is ignored.
    """
    with suppress(Invalid, ValueError, AttributeError, RecursionError):
        row = json.loads(text or "{}")
        allowed = (*_ALWAYS_CARRIED, "metadata", "memory")
        fields = clean_fields({name: value for name, value in row.items() if name in allowed})
        created_at = parse_time(row.get("created_at"))
        return fields | {"created_at": created_at} if created_at else fields
    return {}


def _format_suffix(record_id: str) -> str:
    return f"\n[{record_id}]"


def _to_text(value: object) -> str | None:
    return str(value) if value not in (None, "") else None
