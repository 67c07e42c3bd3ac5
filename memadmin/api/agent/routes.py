"""The paths below /agent/v1."""

from functools import partial

from ninja import Router

from memadmin.api.agent import actions, explain, messages, people, records, signal_intake
from memadmin.api.operations import add_route

router = Router()
_route = partial(add_route, router)

_route("/agent/v1/context/", "context", "Messages", POST=messages.context)
_route("/agent/v1/messages/", "messages", "Messages", POST=messages.receive)
_route("/agent/v1/people/{opaque:user_id}/", "person", "People", PUT=people.put)

for name, view in actions.ACTIONS.items():
    _route(
        f"/agent/v1/actions/{name}/", actions.ROUTE_PREFIX + name.lower(), "Actions", actions.ActionErrorOut, POST=view
    )
_route("/agent/v1/actions/{name}/", f"{actions.ROUTE_PREFIX}unknown", "Actions", POST=actions.unknown_action)

_route("/agent/v1/remember/", "remember", "Records", POST=records.remember)
_route("/agent/v1/records/{opaque:record_id}/", "record", "Records", GET=records.get_record)
_route("/agent/v1/recall/", "recall", "Records", POST=records.recall)
_route("/agent/v1/forget/", "forget", "Records", POST=records.forget)
_route("/agent/v1/signals/", "signals", "Records", POST=signal_intake.take_signals)

_route("/agent/v1/explain/", "explain", "Explanations", POST=explain.explain)
