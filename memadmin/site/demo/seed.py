"""Fills the demo through the real services, as its agents and staff, so that its audit log is real too."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from django.conf import settings
from django.db import connection

from memadmin.backends.memory import Memory
from memadmin.core.access import COMMAND, Access
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.db.timeouts import without_timeouts
from memadmin.core.errors import Conflict
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.memories.masking import unmask
from memadmin.memories.models import Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.privacy.retention import rules
from memadmin.site.demo import content, incidents, integrations, traffic
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.tenants import tree
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import get_access, get_tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.team.invitations import invite
from memadmin.tenants.team.members import get_staff, grant_role

OPERATOR = "demo@example.com"


def claim_for_demo() -> None:
    """Mark the data folder as the demo's with a file, unless a real installation uses it. The two never mix."""
    if settings.DEMO_FLAG_FILE.is_file():
        return
    if _is_in_real_use():
        raise Conflict(
            f"{settings.DATA_DIR} holds a real installation's data, and the demo never mixes with that. "
            "Unset MEMADMIN_DATA_DIR to give the demo a folder of its own, or name an empty one."
        )
    settings.DEMO_FLAG_FILE.write_text("This folder holds memadmin's demo. All of its data is made up.\n")


def require_not_demo() -> None:
    if settings.DEMO:
        raise Conflict(
            f"{settings.DATA_DIR} is the demo's folder. Serve it with `memadmin serve --demo`. "
            "For real data, name another folder in MEMADMIN_DATA_DIR, and leave MEMADMIN_DEMO unset."
        )


def _is_in_real_use() -> bool:
    # Its database may be elsewhere, but an installation that has been served leaves its address here.
    if (settings.DATA_DIR / "address").exists():
        return True
    tables = connection.introspection.table_names()
    return any(model._meta.db_table in tables and model._default_manager.exists() for model in (Tenant, Staff))


def is_seeded() -> bool:
    return Staff.objects.filter(email=OPERATOR).exists()


def ensure_operator() -> Staff:
    """Return whom the demo's link signs in. A visitor who took the role away does not lock the next one out."""
    return grant_role(COMMAND, OPERATOR, role=Role.OPERATOR, tenant=None)


def seed_demo() -> None:
    # One transaction, so that a start that is killed leaves nothing half made. No server waits for the database yet.
    with without_timeouts(), locked(EVERYTHING):
        if not is_seeded():
            _fill_installation()


def _fill_installation() -> None:
    plan = content.load_file("installation")
    access = get_access(ensure_operator())
    for path, values in plan["tenants"].items():
        tree.configure(access, tree.add_tenant(access, path), values)
    for member in plan["staff"]:
        grant_role(access, member["email"], role=Role(member["role"]), tenant=get_tenant(access, member["at"]))
    invite(access, get_tenant(access, plan["apps"][0]["tenant"]), "nora.new@example.com", Role.SUPPORT)
    for app in plan["apps"]:
        support = get_access(get_staff(access, app["support"]))
        _fill_app(get_tenant(access, app["tenant"]), app["file"], access=access, support=support)
    for rule in plan["retention"]:
        rules.add_rule(access, get_tenant(access, rule["tenant"]), rule["conditions"])
    incidents.fill_review_queue(access)
    incidents.add_bad_run(access)
    traffic.add_calls()
    incidents.add_requests(access)
    integrations.add_integrations(access)
    while TenantCounter.count_due() or FigureCounter.count_due():
        pass


def _fill_app(app: Tenant, file: str, *, access: Access, support: Access) -> None:
    as_agent = cache(partial(incidents.issue_agent_access, access, app))  # One key for each agent.
    for entries in content.list_memories(file):
        added = []
        for agent in dict.fromkeys(entry.row["agent_id"] for entry in entries):
            own = [entry for entry in entries if entry.row["agent_id"] == agent]
            outcomes = edits.add_memories(as_agent(agent), app, [entry.row for entry in own])
            for entry, outcome in zip(own, outcomes, strict=True):
                # So that its history starts when it does. The audit log keeps the true time.
                Revision.objects.filter(handle=outcome.memory.handle).update(at=outcome.memory.created_at)
                added.append((outcome.memory, entry))
        if entries[0].row["user_id"]:
            traffic.ask_questions(app, file, entries[0].row["user_id"], as_agent=as_agent)
        for memory, entry in added:
            _apply_later_changes(memory, entry.later, agent=as_agent(entry.row["agent_id"]), support=support)


def _apply_later_changes(memory: Memory, later: dict[str, Any], *, agent: Access, support: Access) -> None:
    if "updated" in later:
        [memory] = edits.update_memories(agent, [(memory, {"memory": later["updated"]})])
    if "feedback" in later:
        edits.rate_memory(agent, memory, **later["feedback"])
    if "corrected" in later:
        text, *reason_fields = later["corrected"]
        reason = replace(Reason(*reason_fields), retract=True)  # As the form has it by default.
        if Stores(support).masking_policy.hides(memory):
            unmask.unmask_memory(support, memory.handle, reason=unmask.UnmaskReason.ASKED, ticket=reason.ticket)
        memory = edits.correct_memory(support, memory.handle, {"memory": text}, reason=reason, seen=memory.fingerprint)
    if "deleted" in later:
        trash.delete_memory(support, memory.handle, reason=Reason(*later["deleted"]))
