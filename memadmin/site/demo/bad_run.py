"""Lets a made-up sync job spoil one person's memories, for "Undo a bad run" to put right."""

from memadmin.agents.keys import api_keys
from memadmin.core.access import Access
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.site.demo.content import TRIPS
from memadmin.tenants.permissions import get_tenant

IVO = {"user_id": "cus_1377", "metadata": {"customer_name": "Ivo Marchetti", "customer_email": "ivo@example.com"}}
IVOS_MEMORIES = (
    "Travels with a folding bicycle",
    "Wants a quiet room, away from the lift",
    "Collects miles with Aurora Air",
)
GARBLED = ("[object Object]", "Loyalty tier: undefined", "Home airport: NULL")


def add_bad_run(access: Access) -> None:
    trips = get_tenant(access, TRIPS)
    key = api_keys.find_key(api_keys.issue_key(access, trips, agent="crm-sync"))
    assert key is not None
    sync = api_keys.access_for_key(key)
    bicycle, room, miles = (
        each.memory for each in edits.add(access, trips, [{**IVO, "memory": t} for t in IVOS_MEMORIES])
    )
    *_, airport = edits.add(sync, trips, [{**IVO, "memory": text, "run_id": "sync-0412"} for text in GARBLED])
    edits.update(sync, [(room, {"memory": "Wants a {{room_type}} room"}), (miles, {"memory": "Collects NaN miles"})])
    trash.delete(sync, bicycle.handle)
    mended, seen = {"memory": "Home airport: Turin"}, airport.memory.fingerprint
    why = Reason("wrong", "SUP-2317", retract=True)
    edits.correct(access, airport.memory.handle, mended, reason=why, seen=seen)
