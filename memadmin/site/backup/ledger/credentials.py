"""Keeps staff, their passwords, two-step sign-in and roles, and agents' keys, as they last were."""

from datetime import datetime

from django.db.models import Q

from memadmin.agents.models import Agent, Key
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.limits import ID_LENGTH
from memadmin.site.backup.ledger import erasures, rows
from memadmin.site.backup.ledger.decisions import DecisionKind, build_name
from memadmin.site.backup.ledger.document import get_memberships
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Membership, Staff
from memadmin.tenants.permissions import get_chain
from memadmin.trail import chains


@locked(EVERYTHING)
def revoke_keys(replay: Replay) -> None:
    entries = {entry["prefix"]: entry for entry in replay.ledger["keys"]}
    for prefix, key in Key.objects.in_bulk(entries, field_name="prefix").items():
        values = rows.load(Key, entries[prefix])
        values["revoked_at"] = key.revoked_at or values["revoked_at"]
        values["expires_at"] = min(filter(None, [key.expires_at, values["expires_at"]]), default=None)
        values["rotated"] = key.rotated or values["rotated"]
        if rows.update(key, values, ["revoked_at", "expires_at", "rotated"]):
            replay.record(key.agent.tenant.chain, "key", key=key.ref)


@locked(EVERYTHING)
def remove_staff(replay: Replay) -> None:
    granted = get_memberships()
    for entry in replay.ledger["roles"]:
        name = (entry["chain"], entry["staff"], entry["role"])
        removed_at = datetime.fromisoformat(entry["at"])
        if name in granted and replay.latest.get((DecisionKind.ROLE, build_name(*name)), removed_at) <= removed_at:
            granted.pop(name).delete()
            replay.record(entry["chain"], "role", staff=entry["staff"], role=entry["role"])
    for member in Staff.objects.filter(pk__in=replay.ledger["deactivated"], is_active=True):
        member.is_active = False
        member.save(update_fields=["is_active"])
        replay.record(chains.INSTALLATION, "staff", staff=member.actor.ref)


@locked(EVERYTHING)
def keep_staff(replay: Replay) -> None:
    accounts = {}
    for values in replay.get_rows(Staff):
        member = Staff.objects.filter(pk=values["id"], email=values["email"], home=values["home_id"]).first()
        if member:
            _keep_sign_in(replay, member, values)
        accounts[values["id"]] = member or _add_account(replay, values)
    for values in replay.get_rows(Membership):
        member = accounts[values["staff_id"]]
        tenant = replay.find_tenant(values["tenant_id"])
        if not member or (values["tenant_id"] and not tenant):
            continue
        chain = get_chain(tenant)
        role = values["role"]
        if replay.has_last_word(DecisionKind.ROLE, chain, member.actor.ref, role):
            source = {"sso_tenant_id": values.get("sso_tenant_id")}
            _, granted = Membership.objects.update_or_create(source, staff=member, tenant=tenant, role=role)
            if granted:
                replay.record(chain, "grant", staff=member.actor.ref, role=role)


@locked(EVERYTHING)
def keep_keys(replay: Replay) -> None:
    """Keep the keys that were issued since too, or a rotation would leave its agent with none that works."""
    agents = {}
    added = []
    for values in replay.get_rows(Agent):
        if not replay.find_tenant(values["tenant_id"]):
            continue
        agent = Agent.objects.filter(tenant=values["tenant_id"], created_at=values["created_at"]).first()
        if agent:
            _keep_permissions(replay, agent, values)
        else:
            agent = _add_agent(replay, values)
            added.append(agent)
        agents[values["id"]] = agent
    erasures.blank_erased(replay, Agent, added)
    issued = []
    known = set(Key.objects.values_list("prefix", flat=True))
    for values in replay.get_rows(Key):
        agent = agents.get(values["agent_id"])
        if agent and values["prefix"] not in known:
            overrides = {"agent_id": agent.pk, "revoked_at": values["revoked_at"] or agent.deleted_at}
            key = rows.create(Key, values | overrides)
            replay.record(agent.tenant.chain, "issue", key=key.ref)
            issued.append(key)
    erasures.blank_erased(replay, Key, issued)


def _keep_sign_in(replay: Replay, member: Staff, values: LedgerRow) -> None:
    ref = member.actor.ref
    if replay.has_last_word(DecisionKind.PASSWORD, ref) and rows.update(member, values, ["password"]):
        replay.record(chains.INSTALLATION, "password", staff=ref)
    two_step = ["encrypted_totp", "recovery_digests"]
    if replay.has_last_word(DecisionKind.TWO_STEP, ref) and rows.update(member, values, two_step):
        replay.record(chains.INSTALLATION, "two_step", staff=ref)
    if values["totp_step"] > member.totp_step:  # A code works once.
        rows.update(member, values, ["totp_step"])


def _add_account(replay: Replay, values: LedgerRow) -> Staff | None:
    if values["home_id"] and not replay.find_tenant(values["home_id"]):
        return None
    # Its recovery codes are keyed with its number, so it cannot take another.
    if Staff.objects.filter(Q(pk=values["id"]) | Q(email=values["email"], home=values["home_id"])).exists():
        replay.counts["displaced"] += 1
        return None
    member = Staff.objects.create(**values)
    replay.record(chains.INSTALLATION, "account", staff=member.actor.ref)
    return member


def _keep_permissions(replay: Replay, agent: Agent, values: LedgerRow) -> None:
    if not agent.deleted_at and rows.update(agent, values, ["deleted_at"]):
        replay.record(agent.tenant.chain, "agent_deletion", agent=agent.pk)
    changed = rows.update(agent, values, Agent.FLAGS) if replay.has_last_word(DecisionKind.AGENT, values["id"]) else []
    if changed:
        replay.record(agent.tenant.chain, "powers", agent=agent.pk, fields=changed)


def _add_agent(replay: Replay, values: LedgerRow) -> Agent:
    agent = Agent(**rows.keep_id_if_free(Agent, values))
    # The agent that had the name has been renamed since, and the restore has undone that.
    if not agent.deleted_at and Agent.objects.filter(tenant=agent.tenant, name=agent.name, deleted_at=None).exists():
        suffix = f"-{values['id']}"
        agent.kept_id = agent.default_id
        agent.name = agent.name[: ID_LENGTH - len(suffix)] + suffix
    agent.save(force_insert=True)
    replay.record(agent.tenant.chain, "agent", agent=agent.pk)
    return agent
