"""Applies ledgers to a database that has been restored. Doing so twice changes nothing more."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise, product

from django.contrib.sessions.models import Session

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.errors import Unavailable
from memadmin.memories.masking.models import Unmasking
from memadmin.memories.transfer import uploads
from memadmin.people.models import Hold
from memadmin.privacy.access import exports
from memadmin.privacy.erasure import files
from memadmin.privacy.erasure.models import CLEAN
from memadmin.privacy.portal.models import Visit
from memadmin.site.backup.ledger import (
    connections,
    credentials,
    decisions,
    deletions,
    erasures,
    events,
    holds,
    integrations,
    sso,
    tenants,
)
from memadmin.site.backup.ledger.document import Ledger, unseal
from memadmin.site.backup.ledger.replay import Replay, ReplayPeriod
from memadmin.site.backup.ledger.requests import add_tenants, keep_requests
from memadmin.site.backup.ledger.rows import advance_counters
from memadmin.site.backup.ledger.unlinks import keep_unlinks
from memadmin.site.models import TaskSchedule
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.models import Invitation
from memadmin.trail import chains
from memadmin.trail.actions import Action

_FIRST = datetime.min.replace(tzinfo=UTC)
_LAST = datetime.max.replace(tzinfo=UTC)

# A hold that was released must not stop the erasure that followed it.
_BEFORE_DESTROYING = (
    credentials.revoke_keys, credentials.remove_staff,
    holds.release_in_known_tenants, tenants.delete_tenants, connections.update_connections, holds.release_holds,
    keep_unlinks, erasures.keep_suppressions, deletions.drop_writes, deletions.stop_adds,
)  # fmt: skip
_DESTROYING = (erasures.apply_erasures, erasures.apply_redactions, deletions.purge_again)
# These follow the erasures, which would otherwise blank what came after them.
_AFTER_DESTROYING = (
    holds.extend_to_aliases, add_tenants,
    tenants.keep_policies, tenants.keep_retention_rules, tenants.keep_suspensions,
    credentials.keep_staff, sso.keep_providers,
    credentials.keep_keys, integrations.keep_tokens, integrations.keep_endpoints,
    connections.add_connections, connections.keep_extractors, connections.keep_embedding_model, keep_requests,
    # One ledger may have added what another has revoked. The trash keeps memories for as long as was last decided.
    credentials.revoke_keys, credentials.remove_staff, deletions.trash_again,
)  # fmt: skip


def apply_ledgers(access: Access, ledgers: Sequence[Ledger], *, live: Ledger | None = None) -> Counter[str]:
    """Return the number of changes of each kind. `live` is the ledger, if any, that the live database gave."""
    access.require(Permission.MANAGE, ())
    counts: Counter[str] = Counter()
    known = decisions.read_decisions()
    recorded = [decisions.load(ledger.get("decisions", {})) for ledger in ledgers]
    latest = decisions.merge([known, *recorded])
    replays = []
    for ledger, times in zip(ledgers, recorded, strict=True):
        sealed = unseal(ledger)
        current = ledger is live or not events.has_activity_after(ledger)
        replay = Replay(access, ledger, counts, sealed, recorded=times, known=known, latest=latest, current=current)
        replays.append(replay)
    counts["files"] = uploads.delete_unreachable() + exports.delete_unreachable()
    for ledger in ledgers:
        advance_counters(ledger["counters"])
        counts["lost"] += events.record_lost_heads(access, ledger)
    for step, replay in product(_BEFORE_DESTROYING, replays):
        step(replay)
    _destroy_again(replays)
    for step, replay in product(_AFTER_DESTROYING, replays):
        step(replay)
    with locked(EVERYTHING):
        decisions.store(latest, known)
        Session.objects.all().delete()  # Some were signed out since, and some links were spent or withdrawn.
        Visit.objects.all().delete()
        SignInLink.objects.all().delete()
        Invitation.objects.all().delete()
        Unmasking.objects.all().delete()  # Some people were masked again.
        TaskSchedule.objects.all().delete()  # What has expired since must go as soon as a server starts.
        for ledger in ledgers:
            chains.append_event(chains.INSTALLATION, access.actor, Action.LEDGER_APPLIED, made_at=ledger["made_at"])
    if ledgers:
        finding = files.scrub_database()
        if finding["status"] != CLEAN:
            raise Unavailable(f"The clean-up did not finish. {finding['fault']}", code="clean_up_failed")
    return counts


def _destroy_again(replays: Sequence[Replay]) -> None:
    """Destroy again what was destroyed since the backup, and place each hold at its moment among those acts.

    So a hold keeps what it kept then, such as a bystander's trace, and stops nothing that came before it.
    """
    active = [hold for replay in replays for hold in replay.ledger["holds"] if not hold["released_at"]]
    moments = {datetime.fromisoformat(hold["placed_at"]) for hold in active}
    moments -= set(Hold.objects.values_list("placed_at", flat=True))
    for start, end in pairwise([_FIRST, *sorted(moments), _LAST]):
        for step, replay in product(_DESTROYING, replays):
            step(replay, ReplayPeriod(start, end))
        for replay in replays:
            holds.place_holds(replay, until=end)
