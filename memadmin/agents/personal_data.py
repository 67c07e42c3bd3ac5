"""How erasure and the access export treat this package's tables. See `people.data_registry`."""

from typing import Any

from django.db.models import Q, QuerySet

from memadmin.agents.extraction import sources
from memadmin.agents.extraction.models import AppInstructions, Extraction, Extractor, SourceMessage
from memadmin.agents.keys.api_keys import revoke_key
from memadmin.agents.models import Agent, BackendUsage, Call, DailyErrors, DailyRead, Key, Refusal, Traffic, Usage
from memadmin.core.access import SYSTEM
from memadmin.core.times import to_iso
from memadmin.people.data_registry import DataSource, DataSubject, LooseText, Rewrite
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant


def _export_message(row: SourceMessage) -> dict[str, Any]:
    unread = {"fields": row.fields} if row.fields else {}  # The add's ids and metadata, which no fact has yet.
    return {"at": to_iso(row.at), "role": row.role, "text": row.text, **unread, **dict(row.guidance or ())}


def _redact_messages(handle: str, rewrite: Rewrite) -> None:
    messages = list(SourceMessage.objects.filter(facts__handle=handle))
    for message in messages:
        message.text = rewrite(message.text)
    SourceMessage.objects.bulk_update(messages, ["text"])


def _find_pinned_agents(subject: DataSubject) -> QuerySet[Agent]:
    """Return the profiles that put every message under one of these ids, unless someone else there has it too."""
    pinned = Agent.objects.exclude(user_id="").select_related("tenant__parent__parent")
    identities = {(person.project_id, person.app_id, person.user_id) for person in subject.people}
    if not subject.scopes:
        pinned = pinned.filter(user_id__in=[person.user_id for person in subject.people])
    agent_ids = []
    for agent in pinned:
        project_id = agent.tenant.project.pk
        app_id = agent.tenant.app_id
        others = Person.objects.filter(project=project_id, user_id=agent.user_id).exclude(digest__in=subject.digests)
        in_project = any((pk, user_id) == (project_id, agent.user_id) for pk, _, user_id in identities)
        if (
            (project_id, app_id or "", agent.user_id) in identities
            or (not app_id and in_project and not others.exists())
            or any(scope.contains(project_id, app_id) for scope in subject.scopes)
        ):
            agent_ids.append(agent.pk)
    return Agent.objects.filter(pk__in=agent_ids)


def _unpin(agents: QuerySet[Agent]) -> None:
    agents.update(user_id="")


def _revoke_confined(keys: QuerySet[Key]) -> None:
    for key in keys.order_by("pk"):
        revoke_key(SYSTEM, key.prefix)
    keys.update(user_id="")


def _find_confined_keys(subject: DataSubject) -> QuerySet[Key]:
    confined = Key.objects.exclude(user_id="")
    tenants = Tenant.objects.filter(pk__in=confined.values("agent__tenant")) if subject.scopes else []
    within = [one for one in tenants if any(scope.contains(one.project.pk, one.app_id) for scope in subject.scopes)]
    return confined.filter(Q(person__in=subject.digests) | Q(agent__tenant__in=within))


DATA_SOURCES = [
    DataSource(
        "Keys confined to the id",
        (Key,),
        _find_confined_keys,
        lambda key: {"agent": key.agent.name, "issued_at": to_iso(key.created_at), "state": key.state},
        erase=_revoke_confined,
        outlives_memories=True,
    ),
    DataSource(
        "Messages that facts were drawn from",
        (SourceMessage, sources.FactLink),
        lambda subject: subject.rows(SourceMessage),
        _export_message,
        purge=sources.release_messages,
        redact=_redact_messages,
        outlives_memories=True,
        loose=LooseText(("text", "fields", "guidance"), unattached=Q(facts=None)),
    ),
    DataSource(
        "Agents' profiles fixed to the id",
        (Agent,),
        _find_pinned_agents,
        lambda agent: {"agent": agent.name},
        erase=_unpin,
    ),
]
EXEMPT_STORES = {
    "Like the audit log, it names people only by keyed hash, and stays as evidence.": (DailyRead,),
    "They hold settings, private keys, counts and causes, and no text, query or person's id.": (
        *(Refusal, Traffic, DailyErrors, Usage, BackendUsage),
        *(Call, Call.deletes.through, Extractor, AppInstructions, Extraction),
    ),
}
