"""Defines the one type for a memory, which has Mem0's fields and a structured record's."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from django.utils import timezone

from memadmin.backends.special_categories import find_special_categories
from memadmin.core.secrets import keyed_hash

MEMORY_CLASSES = ("episodic", "semantic", "procedural", "working")
SUPERSEDED = "superseded"  # A newer memory contradicts it.
MERGED = "merged"  # A fuller memory says the same.

# What an edit can change, and so what a revision keeps.
EDITABLE_FIELDS = (
    *("text", "categories", "metadata", "expiration_date", "created_at"),
    *("memory_class", "kind", "content", "tags", "source", "observed_at", "expires_at", "embedding", "version"),
)
STATE_FIELDS = ("lifecycle_state", "replaced_by")  # These change by acts of their own, and are in no fingerprint.


@dataclass(frozen=True, kw_only=True, slots=True, repr=False)
class Memory:
    project_id: int
    id: str
    key: str = ""  # The backend's private name for it, once it is stored.
    origin: str | None = None  # The id that it came with, at a backend that makes its own ids.
    sent_at: datetime | None = None  # For a fact that Mem0 extracted: when memadmin sent the messages.
    text: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    run_id: str | None = None
    app_id: str | None = None
    subject: str | None = None  # The person it came from: `user_id` where there is one.
    categories: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    created_at: datetime
    updated_at: datetime
    expiration_date: date | None = None
    immutable: bool = False
    lifecycle_state: str | None = None  # SUPERSEDED or MERGED. A current memory has none.
    replaced_by: str | None = None  # The id of the memory that took its place, in the same project and app.

    namespace: str | None = None  # Having one makes it a record.
    memory_class: str | None = None
    kind: str | None = None
    content: Any = None
    tags: tuple[str, ...] = ()
    source: str | None = None
    observed_at: datetime | None = None
    expires_at: datetime | None = None
    embedding: list[float] | None = None
    version: int | None = None

    @property
    def handle(self) -> str:
        """The name for it across projects, in URLs and in the audit log. It reveals nothing about the memory."""
        return f"{self.project_id}.{self.key}"

    @property
    def wording(self) -> str:
        """Its text or, for a record with none, its content."""
        return self.text or json.dumps(self.content, ensure_ascii=False)

    @property
    def has_content(self) -> bool:
        """Whether it has content. Zero and false count as content."""
        return self.content not in (None, {})

    @property
    def all_categories(self) -> tuple[str, ...]:
        """Its categories, together with any in `metadata.category`."""
        extra = self.metadata.get("category")
        named = [item for item in (extra if isinstance(extra, list) else [extra]) if isinstance(item, str) and item]
        return tuple(dict.fromkeys([*self.categories, *named]))

    @property
    def special_categories(self) -> tuple[str, ...]:
        """The special categories of personal data, such as health, that its words suggest."""
        return find_special_categories(self.wording)

    @property
    def earliest_time(self) -> datetime:
        """The earliest time that it claims."""
        return min(filter(None, [self.created_at, self.observed_at, self.sent_at]))

    @property
    def expired(self) -> bool:
        now = timezone.now()
        is_past_date = self.expiration_date is not None and self.expiration_date < now.date()
        return is_past_date or (self.expires_at is not None and self.expires_at <= now)

    @property
    def is_current(self) -> bool:
        """Whether no other memory has taken its place."""
        return self.lifecycle_state is None

    @property
    def fingerprint(self) -> str:
        """A hash that differs after any edit. An edit carries the one that it saw, which reveals a conflict."""
        state = [self.updated_at, *(getattr(self, name) for name in EDITABLE_FIELDS)]
        return hashlib.sha256(json.dumps(state, sort_keys=True, default=str).encode()).hexdigest()[:16]


def derive_key(project_id: int, app_id: str | None, namespace: str | None, memory_id: str) -> str:
    """Derive a local memory's key from its public id, so the audit log can be asked about one that is long gone."""
    return keyed_hash("memory", project_id, app_id, namespace, memory_id)
