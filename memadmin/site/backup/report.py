"""Reports what a restore, or a ledger, kept and what it undid."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from memadmin.privacy.retention import rules
from memadmin.site.backup.ledger import connections
from memadmin.site.backup.ledger.document import Ledger
from memadmin.tenants.models import Connection, Membership
from memadmin.tenants.roles import Role

NO_LEDGER = (
    "There was no ledger, and no readable database to draw one from, so all that was done since the backup is undone: "
    "erasures, redactions, deletes, holds and privacy requests, and changes to passwords, keys, roles and protections. "
    "If you kept a ledger, run `memadmin ledger apply FILE` before serving."
)
UNMARKED = (
    "The backup is from a release whose audit log did not mark delete-alls. One that was made before the upgrade is "
    "undone like any other delete."
)
SIGNED_OUT = "Everyone is signed out, and sign-in links and invitations are void."

_APPLIED = {
    "erasure": "erasures",
    "redaction": "redactions",
    "purge": "deletes for good",
    "forgotten": "memories that a person or their delete-all had removed, now in the trash",
    "write": "writes that were dropped from the review queue",
    "add": "adds that waited for the extractor, now stopped",
    "unlink": "unlinks of ids",
    "stop": "requests not to be remembered",
    "resumption": "people who may be remembered again",
    "hold": "holds",
    "release": "releases of holds",
    "key": "revoked or rotated keys",
    "token_revocation": "revoked service tokens",
    "webhook_deletion": "deletions of webhooks",
    "agent_deletion": "deletions of agents",
    "role": "removed roles",
    "staff": "deactivated staff",
    "suspension": "suspensions of tenants",
    "reopening": "resumptions of tenants",
    "deletion": "deletions of tenants",
}
_KEPT = {
    "password": "passwords",
    "two_step": "two-step sign-ins",
    "provider": "single sign-on providers",
    "identity": "links to single sign-on",
    "account": "new staff",
    "grant": "new roles",
    "agent": "new agents",
    "issue": "new keys",
    "token": "new service tokens",
    "webhook": "webhooks",
    "powers": "agents' permissions",
    "connection": "connections to Mem0",
    "extractor": "extractors",
    "embedding_model": "embedding models",
    "policy": "protections",
    "retention": "retention rules",
    "request": "privacy requests",
    "receipt": "receipts",
    "tenant": "new tenants that have a receipt, a hold or a request, now empty",
}
_NOTICES = {
    "lost": "Audit chains that lost events: {:,}. A signed event in each names its lost head.",
    "files": "Uploads and access exports that were dropped, since their files are not here: {:,}.",
    "held": "Memories that staff had deleted for good, and that a legal hold keeps out of service until it ends: {:,}.",
    "alias_hold": "Ids that a hold covered as aliases, and that now have a hold of their own to release: {:,}.",
    "waiting": "Erasures that wait for a legal hold, and go on when it is released: {:,}.",
    "unredacted": "A legal hold has stopped a redaction. After the release, apply a kept ledger, or redact again.",
    "displaced": "Staff who were not kept, since an account made after the restore has their place: {:,}.",
    "unchecked": (
        "Erasures that were still to be checked again: {:,}. The backup lacks what that needs, so erase again anyone "
        "whose latest receipt has a `next_check_at`."
    ),
}
_DIFFERS = " OR ".join(
    f"was.{name} IS NOT now.{name}"
    for name in ("text", "metadata", "categories", "tags", "content", "kind", "expiration_date", "expires_at")
)
_UNDONE = {
    "memories stored since, now gone": "live.local_row WHERE key NOT IN (SELECT key FROM main.local_row)",
    "edits of memories": f"live.local_row was JOIN main.local_row now USING (key) WHERE {_DIFFERS}",
    "deletes of memories, now served again": "main.local_row WHERE key NOT IN (SELECT key FROM live.local_row)",
    "new tenants, with their keys and staff": (
        "live.tenants_tenant WHERE deleted_at IS NULL AND id NOT IN (SELECT id FROM main.tenants_tenant)"
    ),
}
_THE_REST = "names, brands, agents' profiles, new aliases, locks and the review queue"


def describe_changes(counts: Counter[str]) -> list[str]:
    """Say what applying ledgers changed, and what it could not do."""
    lines = _format_counts("Applied again", _APPLIED, counts) + _format_counts("Kept as they last were", _KEPT, counts)
    if not (lines or counts["held"] or counts["unredacted"] or counts["alias_hold"]):
        lines.append("Nothing had to be applied again.")
    if counts["role"] and not Membership.objects.filter(role=Role.OPERATOR).exists():
        lines.append("No operator is left. Add one with `memadmin staff add EMAIL --role operator`.")
    return lines + [notice.format(counts[kind]) for kind, notice in _NOTICES.items() if counts[kind]]


def describe_undone_by_ledgers(ledgers: Sequence[Ledger]) -> Iterator[str]:
    """Say what is undone where there is no live database to count it in."""
    made_at = [ledger["made_at"] for ledger in ledgers if ledger["v"] > 1]
    yield (
        "Undone: all else that was done since the backup, such as new memories, edits and ordinary deletes, and "
        f"changes to {_THE_REST}."
    )
    if made_at:
        yield f"The ledger was made at {max(made_at)}, and knows of nothing later."


def describe_ledger_limits(ledgers: Sequence[Ledger]) -> Iterator[str]:
    """Say what a ledger of version 1 left out."""
    advice = "Those are as in the backup, so check them before serving."
    if any(ledger["v"] > 1 for ledger in ledgers):
        advice = "Those come from the live database alone."
    for ledger in ledgers:
        if ledger["v"] == 1:
            yield (
                f"The ledger of {ledger['made_at']} is of version 1. It could not know of deletes for good, "
                "delete-alls, unlinks, passwords, two-step sign-in, new keys and staff, Mem0 and extractor keys, "
                f"protections or privacy requests. {advice}"
            )


def list_cautions() -> Iterator[str]:
    """Say what the restored installation needs before it serves."""
    if Connection.objects.exists():
        yield (
            "Mem0 was not restored: what was added, changed or deleted there stays so, and what its memories' history "
            "and trash gained here since the backup is lost."
        )
    active_rules = rules.get_active_rules().count()
    if active_rules:
        yield (
            f"Retention rules that stand: {active_rules:,}. They will delete again what they match, so if one was the "
            "mistake, remove it on the Retention page. What it deletes meanwhile waits in the trash."
        )
    _, unreadable = connections.count_credentials()
    if unreadable:
        yield (
            f"Stored keys and two-step secrets that were encrypted with another secret: {unreadable:,}. Set "
            "MEMADMIN_ENCRYPTION_SECRET to the one that was last in use, or enter them again."
        )


def describe_undone(live: Path, restored: Path) -> str:
    """Say how the restored database differs from the live one that it is about to replace."""
    try:
        with closing(sqlite3.connect(restored)) as database:
            database.execute("ATTACH DATABASE ? AS live", [str(live)])
            queries = {label: f"SELECT count(*) FROM {source}" for label, source in _UNDONE.items()}
            counts = {label: database.execute(query).fetchone()[0] for label, query in queries.items()}
    except sqlite3.DatabaseError:  # The damage that led to the restore may lie among the memories.
        return next(describe_undone_by_ledgers([]))
    lines = _format_counts("Undone", {label: label for label in counts}, counts)
    if lines:
        return f"{lines[0]} Also undone: any change to {_THE_REST}."
    return f"Undone: any change to {_THE_REST}. The built-in store serves the same memories as before."


def _format_counts(heading: str, labels: Mapping[str, str], counts: Mapping[str, int]) -> list[str]:
    """Return one line that lists the counts, or no line if they are all zero."""
    listed = "; ".join(f"{label} ({counts[kind]:,})" for kind, label in labels.items() if counts[kind])
    return [f"{heading}: {listed}."] if listed else []
