"""Writes and signs an erasure's receipt, and hands receipts to those who may audit."""

import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from memadmin.core import signatures
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import NotFound
from memadmin.core.times import to_iso
from memadmin.people.models import Suppression
from memadmin.privacy.erasure import entities
from memadmin.privacy.erasure.models import (
    CLEAN,
    DELETED,
    ELSEWHERE,
    HELD,
    NOT_CLEAN,
    REDACTED,
    SCHEDULED,
    Erasure,
    Receipt,
    Rewrite,
)
from memadmin.privacy.requests import anonymization
from memadmin.tenants.models import Connection, Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

KIND = "receipt"
FORMAT_VERSION = 2

_VARYING_FIELDS = {"id", "replaces", "issued_at", "next_check_at"}  # The fields in which any two receipts differ.
_METHODS = {
    "sqlite": "The database was written anew with VACUUM, and its write-ahead log was truncated.",
    "postgresql": "The tables, their indexes and their statistics were written anew. The table of search sketches was "
    "vacuumed in place.",
}
_SIGNING_FIELDS = {"kind", "public_key", "signature"}
_OLD_FILES = "database_files"
_OLD_FILES_TEXT = (
    "Deleted rows in the database's files, until those are rewritten. No query returns them, but someone who has the "
    "files could recover them."
)
NOT_REACHED = {
    "backups": "Backups, and files exported earlier. Restoring a backup with this service applies this erasure again.",
    "no_subject": "Memories with no known subject, and others' memories that mention the person, unless listed here.",
    "undecided_requests": "The id and note of each privacy request that may be theirs or a namesake's. They go when "
    "staff say that it is theirs, or when the namesake is erased too.",
    "disk": "Blocks that the file system has freed and not yet overwritten.",
    "write_ahead_log": "PostgreSQL's write-ahead log, replicas and old statistics, until it overwrites them.",
    "search_sketches": "Free space in PostgreSQL's table of search sketches and in its vector index, until it is "
    "reused. A sketch has short hashes of words and ids, and one bit for each number of a vector, but no text.",
    "bucket_versions": "Old versions of deleted uploads and access exports, which the bucket still keeps.",
    "legal_hold": "What a legal hold keeps. It must not be destroyed while the hold stands.",
    "held_questions": "Questions in traces that may be their words, or those of someone under a legal hold. Their id "
    "was taken out, and the hold keeps the question.",
    "model_endpoints": "What an extractor or an embeddings endpoint has kept of the texts that it was sent.",
    "mem0_history": "Mem0's own history, logs and backups. Only whoever runs Mem0 can remove those.",
    "mem0_messages": "The last ten messages that the Mem0 server keeps for each user, agent and run that it drew facts "
    "for. It has no call to delete them, so only whoever runs it can.",
    entities.IN_USE: "The entity at Mem0 Platform that is named by an erased id. Other or newer memories use that id, "
    "and deleting the entity would take them too.",
    entities.DIRECT: "The entity at Mem0 Platform that is named by an erased id. Agents call Mem0 directly, so "
    "deleting it could take a memory that one of them was just writing. Delete it in Mem0's dashboard.",
    entities.UNCONFIRMED: "The entity at Mem0 Platform that is named by an erased id. Mem0 was still at work on that "
    "id, or did not confirm the delete. Any later check tries again.",
    "mem0_newer": "Memories at Mem0 that are dated over 15 minutes after the erasure began. Those count as new.",
    "mem0_late_writes": "Adds that Mem0 finishes later. The ids are kept, encrypted, until the last check for those.",
    "mem0_direct": "Agents also call Mem0 directly, and this service cannot keep them from storing the data again.",
    "mem0_former": "What was stored at Mem0 while a project was connected to it.",
}


def issue_receipt(
    erasure: Erasure,
    files: dict[str, str],
    again_at: datetime | None,
    bucket: dict[str, str] | None,
    rewrite: Rewrite | None = None,
) -> Receipt:
    """Sign a receipt for the round that has just ended. `rewrite` is the one that the files wait for, if any."""
    projects = Tenant.objects.in_bulk([project_id for project_id, _ in erasure.places])
    mentions = _describe_mentions(erasure)
    limits = _list_not_reached(erasure, projects, bucket, again_at)
    parts = [*erasure.findings.values(), mentions, *([bucket] if bucket else [])]
    stores = list(_describe_stores(erasure, projects))
    entity_counts = {"deleted": erasure.removed.get(entities.KEY, 0), "left": len(entities.get_remaining(erasure))}
    body = {
        "tenant": erasure.tenant.path,
        "reference": erasure.reference or None,
        "ordered_by": erasure.actor,
        "started_at": to_iso(erasure.created_at),
        "removal_verified": all(part["status"] == CLEAN for part in parts),
        "nobody_held": erasure.unknown and all(store["status"] == CLEAN and not store["removed"] for store in stores),
        "whole_tenant": erasure.everyone,
        "people": erasure.people,
        "not_remembered": Suppression.objects.filter(digest__in=erasure.people, stopped_at__isnull=False).exists(),
        "stores": stores,
        "mem0_entities": entity_counts if entities.KEY in erasure.findings else None,
        "other_data": list(_describe_other_data(erasure)),
        "mentions": mentions,
        "bucket": bucket,
        "not_reached": [{"code": code, "what": NOT_REACHED[code]} for code in limits],
    }
    return _sign(erasure, body, files, again_at, rewrite)


def reissue_receipt(erasure: Erasure, files: dict[str, str], retry: Rewrite | None) -> Receipt:
    """Sign the latest receipt again, with the result of a rewrite.

    The rest is copied, since the erasure may be in the middle of a round by now, or its tenant deleted.
    """
    document = erasure.receipts.latest("issued_at").document
    body = {name: value for name, value in document.items() if name not in _SIGNING_FIELDS}
    return _sign(erasure, body, files, erasure.again_at, retry)


def format_rewrite_notice(receipt: Receipt) -> str:
    """Return what a command says about a receipt whose files wait for their rewrite."""
    is_removed = receipt.document["removal_verified"] and not receipt.nobody_held
    removed = "The data is removed, but the" if is_removed else "The"
    return (
        f"{removed} database's files are not yet rewritten. `serve` starts that at "
        f"{receipt.rewrite_due_at:%Y-%m-%d %H:%M} UTC, and then issues a final receipt. "
        "To rewrite them now, run `memadmin erase --now`."
    )


def get_visible(access: Access) -> QuerySet[Receipt]:
    access.require(Permission.AUDIT)
    tenants = select_accessible_tenants(access, Permission.AUDIT, deleted=True)
    receipts = Receipt.objects.filter(erasure__tenant__in=tenants)
    return receipts.select_related("erasure__tenant__parent__parent").order_by("-issued_at")


def get_receipt(access: Access, pk: uuid.UUID) -> Receipt:
    receipt = get_visible(access).filter(pk=pk).first()
    if not receipt:
        raise NotFound("There is no such receipt here.")
    return receipt


def _sign(
    erasure: Erasure,
    findings: dict[str, Any],
    files: dict[str, str],
    again_at: datetime | None,
    rewrite: Rewrite | None,
) -> Receipt:
    """Complete and sign a receipt, unless the erasure is unfinished and stands just as its last receipt says."""
    receipt_id = uuid.uuid4()
    now = timezone.now()
    former = erasure.receipt
    limits = [limit for limit in findings["not_reached"] if limit["code"] != _OLD_FILES]
    if files["status"] != CLEAN:
        limits.insert(0, {"code": _OLD_FILES, "what": _OLD_FILES_TEXT})
    method = None if files["status"] == SCHEDULED else _METHODS[connection.vendor]
    body = findings | {
        "v": FORMAT_VERSION,
        "id": str(receipt_id),
        "replaces": str(former.pk) if former else None,
        "issued_at": to_iso(now),
        "verified": findings["removal_verified"] and files["status"] in (CLEAN, SCHEDULED),
        "files": {"method": method, **files, "due_at": to_iso(rewrite.due_at) if rewrite else None},
        "not_reached": limits,
        "next_check_at": to_iso(again_at) if again_at else None,
    }
    compared = body.keys() - _VARYING_FIELDS
    is_unfinished = former and (not former.verified or former.rewrite_due_at)
    if former and is_unfinished and all(former.document.get(name) == body[name] for name in compared):
        return former
    document = signatures.sign(KIND, body)
    outcome = Event.Outcome.DONE if body["verified"] else Event.Outcome.FAILED
    details: dict[str, Any] = {"receipt": str(receipt_id), "sha256": signatures.hash_document(document)}
    chain = erasure.tenant.chain
    chains.append_event(chain, SYSTEM.actor, Action.RECEIPT_ISSUED, outcome=outcome, people=erasure.people, **details)
    return Receipt.objects.create(id=receipt_id, erasure=erasure, issued_at=now, document=document)


def _describe_stores(erasure: Erasure, projects: dict[int, Tenant]) -> Iterator[dict[str, Any]]:
    for number, (project_id, app_id) in enumerate(erasure.places):
        for name in (f"{number}.own", f"{number}.mem0"):
            if erasure.findings.get(name):
                place = {"project": projects[project_id].path, "app_id": app_id or None}
                yield {**place, "removed": erasure.removed.get(name, 0), **erasure.findings[name]}


def _describe_other_data(erasure: Erasure) -> Iterator[dict[str, Any]]:
    kept = erasure.findings["kept"]
    for label, left in kept["still_found"].items():
        row = {"what": label, "removed": erasure.removed.get(label, 0), "still_found": left}
        if label == anonymization.LABEL and kept.get("undecided"):
            row |= {"undecided": kept["undecided"], "status": NOT_CLEAN if left else "not_reached"}
        yield row
    held = erasure.findings.get("returned", {}).get("held")
    if held:
        yield {"what": "Revisions and trash of memories found later", "removed": 0, "still_found": held, "status": HELD}


def _describe_mentions(erasure: Erasure) -> dict[str, Any]:
    finding = erasure.findings["mentions"]
    mentions = {"deleted": erasure.removed.get(DELETED, 0), "redacted": erasure.removed.get(REDACTED, 0), **finding}
    held = finding.get("held", 0) + erasure.findings.get(ELSEWHERE, {}).get("held", 0)
    counts = {"elsewhere": erasure.removed.get(ELSEWHERE), "held": held}
    mentions |= {name: count for name, count in counts.items() if count}
    if finding["status"] == CLEAN and held:
        mentions["status"] = HELD
    return mentions


def _list_not_reached(
    erasure: Erasure, projects: dict[int, Tenant], bucket: dict[str, str] | None, again_at: datetime | None
) -> list[str]:
    remotes = [project.remote for project in projects.values() if project.remote]
    local = [project.chain for project in projects.values() if not project.remote]
    left = entities.get_remaining(erasure).values()
    applies = {
        "no_subject": not erasure.everyone,
        "undecided_requests": erasure.findings["kept"].get("undecided"),
        "write_ahead_log": connection.vendor == "postgresql",
        "search_sketches": connection.vendor == "postgresql",
        "bucket_versions": bucket and bucket["status"] != CLEAN,
        "legal_hold": any(finding["status"] == HELD for finding in erasure.findings.values()),
        "held_questions": erasure.findings["kept"].get("held_questions"),
        "model_endpoints": _has_used_model_endpoint(projects),
        "mem0_history": remotes,
        "mem0_messages": any(remote.kind == Connection.Kind.SERVER for remote in remotes),
        **{code: code in left for code in (entities.IN_USE, entities.DIRECT, entities.UNCONFIRMED)},
        "mem0_newer": remotes,
        "mem0_late_writes": remotes and again_at,
        "mem0_direct": any(remote.direct for remote in remotes),
        "mem0_former": Event.objects.filter(chain__in=local, action=Action.BACKEND_CONNECTED).exists(),
    }
    return [code for code in NOT_REACHED if applies.get(code, True)]


def _has_used_model_endpoint(projects: dict[int, Tenant]) -> bool:
    """Go by the log, since an endpoint that is no longer in use may still have what it was sent."""
    by_extractor = Q(chain__in=[project.chain for project in projects.values()], action=Action.EXTRACTOR_SAVED)
    changes = Event.objects.filter(by_extractor | Q(chain=chains.INSTALLATION, action=Action.SEARCH_CONFIGURED))
    all_details = changes.values_list("details", flat=True)
    return any("url" in details.get("fields", []) or details.get("embeddings") == "endpoint" for details in all_details)
