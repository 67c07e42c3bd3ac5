"""Keeps the connections to Mem0, to extractors and to an embeddings endpoint, with their keys, as they last were."""

from dataclasses import replace

from memadmin.agents.extraction.models import Extractor
from memadmin.backends.inference import choices
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.errors import Unavailable
from memadmin.core.secrets import decrypt
from memadmin.memories import people_index
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.document import SEARCH_MODELS
from memadmin.site.backup.ledger.replay import Replay
from memadmin.tenants.connections import reset_counts
from memadmin.tenants.models import Connection, IdentityProvider, Staff, Tenant
from memadmin.trail import chains

_ENDPOINT = ("url", "model", "encrypted_key")
_SETTINGS = rows.list_columns(Connection, without=("id", "project_id", "checked_at", "fault"))


@locked(EVERYTHING)
def update_connections(replay: Replay) -> None:
    """Change or drop the backup's connections. This comes before any step that calls Mem0 with an old key."""
    wanted = {values["project_id"]: values for values in replay.get_rows(Connection)}
    known = {values["id"] for values in replay.get_rows(Tenant)}
    for connection in Connection.objects.filter(project__in=known).select_related("project"):
        chain = connection.project.chain
        if not replay.has_last_word(DecisionKind.CONNECTION, chain):
            continue
        if connection.project_id not in wanted:
            connection.delete()
        elif not rows.update(connection, wanted[connection.project_id], _SETTINGS):
            continue
        reset_counts(connection.project)
        replay.record(chain, "connection")
    replay.clear_tenant_cache()


@locked(EVERYTHING)
def add_connections(replay: Replay) -> None:
    """Make the connections that came since. This comes after the redactions, since it hides the built-in store."""
    mem0_ids = {values["id"]: values["mem0_id"] for values in replay.get_rows(Tenant)}
    for values in replay.get_rows(Connection):
        project = replay.find_tenant(values["project_id"])
        if project and not project.remote and replay.has_last_word(DecisionKind.CONNECTION, project.chain):
            Connection.objects.create(**values | {"id": None})
            for tenant in project.lineage:  # Its agents may send these ids, which connecting took from Mem0.
                Tenant.objects.filter(pk=tenant.pk, mem0_id="").update(mem0_id=mem0_ids[tenant.pk])
            reset_counts(project)
            people_index.rescan(project)
            replay.record(project.chain, "connection")


@locked(EVERYTHING)
def keep_extractors(replay: Replay) -> None:
    """Keep only the endpoint and its key. A change to the instructions is one that a restore undoes."""
    for values in replay.get_rows(Extractor):
        project = replay.find_tenant(values["project_id"])
        if project and replay.has_last_word(DecisionKind.EXTRACTOR, project.chain):
            extractor, _ = Extractor.objects.get_or_create(project=project)
            changed = rows.update(extractor, values, _ENDPOINT)
            if changed:
                replay.record(project.chain, "extractor", fields=changed)


def keep_embedding_model(replay: Replay) -> None:
    """Keep the model that was last chosen. No text may go to an endpoint that the operator has left since."""
    for entry in replay.sealed.get(SEARCH_MODELS, []):
        with locked(EVERYTHING):
            choice = choices.read_choice()
            chosen = choices.ModelSource(**entry)
            if chosen != choice.sources[0] and replay.has_last_word(DecisionKind.SEARCH, chains.INSTALLATION):
                former = (source for source in choice.sources if source != chosen and not source.url)
                choices.save_choice(replace(choice, sources=(chosen, *former)))
                replay.record(chains.INSTALLATION, "embedding_model")


def count_credentials() -> tuple[int, int]:
    """Return how many stored keys and two-step secrets the encryption secret decrypts, and how many it does not."""
    tokens = [
        *Connection.objects.values_list("encrypted_key", flat=True),
        *Extractor.objects.values_list("encrypted_key", flat=True),
        *(source.encrypted_key for source in choices.read_choice().sources),
        *Endpoint.objects.values_list("encrypted_url", flat=True),
        *IdentityProvider.objects.values_list("encrypted_secret", flat=True),
        *Staff.objects.filter(is_active=True).values_list("encrypted_totp", flat=True),
    ]
    readable = [_can_decrypt(token) for token in tokens if token]
    return readable.count(True), readable.count(False)


def _can_decrypt(token: str) -> bool:
    try:
        decrypt(token)
    except Unavailable:
        return False
    return True
