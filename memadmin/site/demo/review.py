"""Gives the demo's review queue an item of each kind, and locks one memory."""

from memadmin.agents.keys import api_keys
from memadmin.agents.models import Key
from memadmin.core.access import Access, Permission
from memadmin.insights.review import change_feed, scans
from memadmin.memories.write import edits, memory_locks
from memadmin.memories.write.reasons import Reason
from memadmin.site.demo.content import TRIPS
from memadmin.tenants.permissions import Reach, access_for, get_tenant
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


def fill_review_queue(access: Access) -> None:
    trips, support = get_tenant(access, TRIPS), access_for(get_staff(access, "sam.support@example.com"))
    agent = api_keys.access_for_key(Key.objects.filter(agent__tenant=trips).earliest("pk"))
    change_feed.follow()
    diet, *_ = (edits.add(agent, trips, [{**NOOR, "memory": text}])[0].memory for text in NOORS_MEMORIES)
    why = Reason("wrong", "SUP-2301", retract=True)
    edits.correct(support, diet.handle, {"memory": "Eats fish, but no meat"}, reason=why, seen=diet.fingerprint)
    memory_locks.set_locked(support, diet.handle, locked=True)
    edits.add(agent, trips, [{**NOOR, "memory": "I'm a vegetarian"}])
    for project in Reach(access, Permission.READ).projects.values():
        scans.start_scan(access, project).run()
