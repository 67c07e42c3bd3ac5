"""Stages what support is there to put right: a review queue with an item of each kind, and a bad run."""

from memadmin.agents.keys import api_keys
from memadmin.agents.models import Key
from memadmin.core.access import Access, Permission
from memadmin.insights.review import scans
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.site.demo.content import TRIPS
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants, get_access, get_tenant
from memadmin.tenants.team.members import get_staff

NOOR = {
    "user_id": "cus_1310",
    "metadata": {"customer_name": "Noor Haddad", "customer_email": "noor.haddad@example.com"},
}
NOORS_MEMORIES = (
    "Is vegetarian",
    "Works at Fernwood Labs and is allergic to sesame",
    "Prefers the night train to flying",
    "Paid the deposit with the card 4242 4242 4242 4242",
    "I prefer the night train to flying.",
    "Works at Halcyon Press",
)
IVO = {"user_id": "cus_1377", "metadata": {"customer_name": "Ivo Marchetti", "customer_email": "ivo@example.com"}}
IVOS_MEMORIES = (
    "Travels with a folding bicycle",
    "Wants a quiet room, away from the lift",
    "Collects miles with Aurora Air",
)
GARBLED = ("[object Object]", "Loyalty tier: undefined", "Home airport: NULL")


def issue_agent_access(access: Access, app: Tenant, agent: str) -> Access:
    """Issue a key to an agent, and return the access that it gives."""
    key = api_keys.find_key(api_keys.issue_key(access, app, agent=agent))
    assert key is not None
    return api_keys.get_key_access(key)


def fill_review_queue(access: Access) -> None:
    """Give the review queue an item of each kind, and lock one memory."""
    trips = get_tenant(access, TRIPS)
    support = get_access(get_staff(access, "sam.support@example.com"))
    agent = api_keys.get_key_access(Key.objects.filter(agent__tenant=trips).earliest("pk"))
    scans.follow_changes()
    diet, *_ = (edits.add_memories(agent, trips, [{**NOOR, "memory": text}])[0].memory for text in NOORS_MEMORIES)
    reason = Reason("wrong", "SUP-2301", retract=True)
    edits.correct_memory(
        support, diet.handle, {"memory": "Eats fish, but no meat"}, reason=reason, seen=diet.fingerprint
    )
    edits.set_locked(support, diet.handle, locked=True)
    edits.add_memories(agent, trips, [{**NOOR, "memory": "I'm a vegetarian"}])
    for project in AccessibleTenants(access, Permission.READ).projects.values():
        scans.start_scan(access, project).run()


def add_bad_run(access: Access) -> None:
    """Let a made-up sync job spoil one person's memories, for "Undo a bad run" to put right."""
    trips = get_tenant(access, TRIPS)
    sync = issue_agent_access(access, trips, "crm-sync")
    added = edits.add_memories(access, trips, [{**IVO, "memory": text} for text in IVOS_MEMORIES])
    bicycle, room, miles = (outcome.memory for outcome in added)
    airport = edits.add_memories(sync, trips, [{**IVO, "memory": text, "run_id": "sync-0412"} for text in GARBLED])[
        -1
    ].memory
    edits.update_memories(
        sync, [(room, {"memory": "Wants a {{room_type}} room"}), (miles, {"memory": "Collects NaN miles"})]
    )
    trash.delete_memory(sync, bicycle.handle)
    reason = Reason("wrong", "SUP-2317", retract=True)
    edits.correct_memory(
        access, airport.handle, {"memory": "Home airport: Turin"}, reason=reason, seen=airport.fingerprint
    )
