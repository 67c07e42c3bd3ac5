"""Applies ledgers to a database that has been restored. Doing so twice changes nothing more."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from django.contrib.sessions.models import Session
from django.db import transaction

from memadmin.agents.models import Key
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Unavailable
from memadmin.memories.transfer import uploads
from memadmin.people.models import Hold
from memadmin.privacy.access import exports
from memadmin.privacy.erasure import cleaning
from memadmin.privacy.erasure.models import CLEAN
from memadmin.site.backup import counters, events, forgetting, tenants
from memadmin.site.backup.ledger import Ledger, memberships
from memadmin.site.backup.replay import Replay, numbered
from memadmin.tenants.models import Membership, SignInLink, Staff, Tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.team.models import Invitation
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

_LABELS = {
    "erasure": "erasures",
    "redaction": "redactions",
    "stop": "requests not to be remembered",
    "hold": "holds",
    "release": "releases of holds",
    "key": "revoked or rotated keys",
    "role": "removed roles",
    "staff": "deactivated staff",
    "suspension": "suspensions of tenants",
    "reopening": "resumptions of tenants",
    "deletion": "deletions of tenants",
}


def apply(access: Access, ledgers: Sequence[Ledger]) -> Counter[str]:
    """Returns how many changes of each kind that took."""
    access.require(Permission.MANAGE, ())
    counts = Counter(files=uploads.drop_out_of_reach() + exports.drop_out_of_reach())
    for ledger in ledgers:
        counters.advance(ledger["counters"])
        counts["lost"] += events.name_lost(access, ledger)
    replays = [Replay(access, ledger, counts) for ledger in ledgers]
    # A hold that was released cannot stop the erasure that followed it, nor can one that was placed afterwards.
    shutting = (_revoke, _remove_staff, _release_standing, tenants.delete, tenants.suspend)
    for step in (*shutting, _release, forgetting.mark, forgetting.erase, forgetting.redact, _hold):
        for replay in replays:
            step(replay)
    with transaction.atomic():
        Session.objects.all().delete()  # Some were signed out since, and some links were spent or withdrawn.
        SignInLink.objects.all().delete()
        Invitation.objects.all().delete()
        for ledger in ledgers:
            chains.append(chains.INSTALLATION, access.actor, Action.LEDGER_APPLIED, made_at=ledger["made_at"])
    if ledgers and (files := cleaning.scrubbed())["status"] != CLEAN:
        raise Unavailable(f"The clean-up did not finish. {files['fault']}", code="clean_up_failed")
    return counts


def report(counts: Counter[str]) -> list[str]:
    done = ", ".join(f"{label} ({counts[what]:,})" for what, label in _LABELS.items() if counts[what])
    lines = [f"Applied again: {done}." if done else "Nothing had to be applied again."]
    if counts["lost"]:
        lines.append(f"Audit chains that lost events: {counts['lost']:,}. A signed event in each names its lost head.")
    if counts["files"]:
        lines.append(
            f"Uploads and access exports that were dropped, since their files are not here: {counts['files']:,}."
        )
    if counts["unchecked"]:
        lines.append(
            f"Erasures that were still to be checked again: {counts['unchecked']:,}. The backup lacks what that "
            "needs, so erase again anyone whose latest receipt has a `next_check_at`."
        )
    if counts["role"] and not Membership.objects.filter(role=Role.OPERATOR).exists():
        lines.append("No operator is left. Add one with `memadmin staff add EMAIL --role operator`.")
    return lines


@transaction.atomic
def _revoke(replay: Replay) -> None:
    entries = {entry["prefix"]: entry for entry in replay.ledger["keys"]}
    for prefix, key in Key.objects.in_bulk(entries, field_name="prefix").items():
        entry, before = entries[prefix], (key.revoked_at, key.expires_at, key.rotated)
        ends = [key.expires_at, entry["expires_at"] and datetime.fromisoformat(entry["expires_at"])]
        key.revoked_at = key.revoked_at or entry["revoked_at"]
        key.expires_at, key.rotated = min(filter(None, ends), default=None), key.rotated or entry["rotated"]
        if (key.revoked_at, key.expires_at, key.rotated) != before:
            key.save(update_fields=["revoked_at", "expires_at", "rotated"])
            replay.note(key.agent.tenant.chain, "key", key=key.ref)


@transaction.atomic
def _remove_staff(replay: Replay) -> None:
    held = memberships()
    for entry in replay.ledger["roles"]:
        chain, staff, role = name = entry["chain"], entry["staff"], entry["role"]
        grants = Event.objects.filter(chain=chain, action=Action.STAFF_GRANTED, details__staff=staff)
        if name in held and not grants.filter(details__role=role, at__gt=entry["at"]).exists():
            held.pop(name).delete()
            replay.note(chain, "role", staff=staff, role=role)
    for member in Staff.objects.filter(pk__in=replay.ledger["deactivated"], is_active=True):
        member.is_active = False
        member.save(update_fields=["is_active"])
        replay.note(chains.INSTALLATION, "staff", staff=member.actor.ref)


def _release_standing(replay: Replay) -> None:
    """Only in the tenants that are here. One that came later may need a slug that a deletion has yet to free."""
    _copy_holds(replay, released=True, among=set(Tenant.objects.values_list("pk", flat=True)))


def _release(replay: Replay) -> None:
    _copy_holds(replay, released=True)


def _hold(replay: Replay) -> None:
    _copy_holds(replay, released=False)


@transaction.atomic
def _copy_holds(replay: Replay, *, released: bool, among: set[int] | None = None) -> None:
    for entry in (each for each in replay.ledger["holds"] if bool(each["released_at"]) == released):
        if among is not None and entry["tenant_id"] not in among:
            continue
        tenant = replay.tenant(entry["tenant_id"])
        same = Hold.objects.filter(tenant=tenant, digest=entry["digest"], placed_at=entry["placed_at"])
        if not (hold := same.first()):
            hold = Hold.objects.create(**numbered(Hold, entry))
        elif released and not hold.released_at:
            same.update(released_at=entry["released_at"], released_by=entry["released_by"])
        else:
            continue
        replay.note(
            tenant.chain, "release" if released else "hold", hold.people, hold=hold.pk, reference=hold.reference
        )
