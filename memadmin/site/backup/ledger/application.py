"""Applies ledgers to a database that has been restored. Doing so twice changes nothing more."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from django.contrib.sessions.models import Session
from django.db import transaction

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Unavailable
from memadmin.memories.masking.models import Opening
from memadmin.memories.transfer import uploads
from memadmin.privacy.access import exports
from memadmin.privacy.erasure import cleanup
from memadmin.privacy.erasure.models import CLEAN
from memadmin.site.backup.ledger import (
    adds,
    connections,
    counters,
    credentials,
    decisions,
    deletions,
    erasures,
    events,
    holds,
    policies,
    requests,
    tenants,
    timeline,
    unlinks,
)
from memadmin.site.backup.ledger.document import Ledger, unseal
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.models import TaskSchedule
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.models import Invitation
from memadmin.trail import chains
from memadmin.trail.actions import Action

# A hold that was released must not stop the erasure that followed it.
_BEFORE_DESTROYING = (
    *(credentials.revoke_keys, credentials.remove_staff, holds.release_standing, tenants.delete, connections.update),
    *(holds.release, unlinks.keep, erasures.mark, deletions.drop_writes, adds.stop),
)
# No erasure is left to blank what came after it.
_AFTER_DESTROYING = (
    *(holds.extend_to_aliases, requests.add_tenants),
    *(policies.keep_policies, policies.keep_retention_rules, tenants.suspend),
    *(credentials.keep_staff, credentials.keep_keys, connections.add, connections.keep_extractors, requests.keep),
    # One ledger may have added what another has revoked. The trash keeps memories for as long as was last decided.
    *(credentials.revoke_keys, credentials.remove_staff, deletions.trash_forgotten),
)


def apply(access: Access, ledgers: Sequence[Ledger], *, live: Ledger | None = None) -> Counter[str]:
    """Return how many changes of each kind that took. `live` is the one, if any, that the live database gave."""
    access.require(Permission.MANAGE, ())
    counts: Counter[str] = Counter()
    known = decisions.read()
    recorded = [decisions.load(ledger.get("decisions", {})) for ledger in ledgers]
    latest = decisions.merge([known, *recorded])
    replays = [
        Replay(
            access,
            ledger,
            counts,
            sealed=unseal(ledger),
            recorded=times,
            known=known,
            latest=latest,
            current=ledger is live or not events.any_after(ledger),
        )
        for ledger, times in zip(ledgers, recorded, strict=True)
    ]
    counts["files"] = uploads.drop_out_of_reach() + exports.drop_out_of_reach()
    for ledger in ledgers:
        counters.advance(ledger["counters"])
        counts["lost"] += events.name_lost(access, ledger)
    for step, replay in product(_BEFORE_DESTROYING, replays):
        step(replay)
    timeline.retrace(replays)
    for step, replay in product(_AFTER_DESTROYING, replays):
        step(replay)
    with transaction.atomic():
        decisions.store(latest, known)
        Session.objects.all().delete()  # Some were signed out since, and some links were spent or withdrawn.
        SignInLink.objects.all().delete()
        Invitation.objects.all().delete()
        Opening.objects.all().delete()  # Some people were masked again.
        TaskSchedule.objects.all().delete()  # What has expired since must go as soon as a server starts.
        for ledger in ledgers:
            chains.append(chains.INSTALLATION, access.actor, Action.LEDGER_APPLIED, made_at=ledger["made_at"])
    if ledgers and (files := cleanup.scrubbed())["status"] != CLEAN:
        raise Unavailable(f"The clean-up did not finish. {files['fault']}", code="clean_up_failed")
    return counts
