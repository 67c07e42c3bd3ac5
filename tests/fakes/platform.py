"""A fake of the hosted Mem0 Platform, as it is documented."""

import uuid
from datetime import UTC, datetime

from tests.fakes.grammar import IDS, compile_filters, refusal
from tests.fakes.mem0 import FakeMem0, has_id, is_uuid, now
from tests.fakes.service import Reply

UNSHOWN = ("run_id", "immutable")


class FakePlatform(FakeMem0):
    kind = "mem0-platform"
    LISTING, ADDING, SEARCHING = "^/v3/memories/$", "^/v3/memories/add/$", "^/v3/memories/search/$"
    ROUTES = (
        ("GET", "/v1/ping/", "_ping"),
        ("POST", ADDING, "_add"),
        ("POST", LISTING, "_list"),
        ("POST", SEARCHING, "_search"),
        ("GET", "/v1/memories/([^/]+)/", "_get"),
        ("PUT", "/v1/memories/([^/]+)/", "_update"),
        ("DELETE", "/v1/memories/([^/]+)/", "_delete"),
        ("GET", "/v1/memories/([^/]+)/history/", "_history"),
        ("DELETE", "/v1/memories/", "_delete_all"),
        ("DELETE", "/v2/entities/(user|agent|app|run)/(.+)/", "_delete_entity"),
        ("GET", "/v1/event/([^/]+)/", "_event"),
        ("POST", "/v1/feedback/", "_feedback"),
    )

    def __init__(self):
        super().__init__()
        self.org_id, self.project_id = f"org_{uuid.uuid4().hex}", f"proj_{uuid.uuid4().hex}"
        self.page_cap, self.newest_first, self.merges_metadata = 200, False, False
        self.events, self._held = {}, None
        self.feedback = {}  # By memory id.
        self.users = set()  # Entities, which outlive their memories.

    def store(self, text, **fields):
        self.users.update(filter(None, [fields.get("user_id")]))
        return super().store(text, **fields)

    def hold(self):
        self._held = self._held or []

    def release(self, *, failed=False):
        with self._lock:
            held, self._held = self._held or [], None
            for event, work in held:
                event.update({"status": "FAILED"} if failed else {"status": "SUCCEEDED", "results": work() or []})

    def check_key(self, headers):
        if headers.get("Authorization") != f"Token {self.key}":
            raise Reply(401, {"detail": "Invalid API key."})

    def history_fields(self, row, event):
        at = row["created_at"] if event == "ADD" else now()
        return {"user_id": row["user_id"], "session_id": row["run_id"], "created_at": at, "updated_at": at}

    def _queue(self, event_type, work, *, at_once=False):
        event = {"id": str(uuid.uuid4()), "event_type": event_type, "status": "PENDING", "results": []}
        self.events[event["id"]] = event
        if self._held is None or at_once:
            event.update(status="SUCCEEDED", results=work() or [])
        else:
            self._held.append((event, work))
        return event

    def _ping(self, request):
        return {"status": "ok", "org_id": self.org_id, "project_id": self.project_id, "user_email": "a@example.com"}

    def _add(self, request):
        body = request.body
        if not (body.get("messages") and any(body.get(name) for name in IDS)):
            raise Reply(400, {"error": "Bad request", "details": {"message": "Messages and an entity are required."}})
        if body.get("infer", True):
            return {"event_id": self._queue("ADD", lambda: self._learn(body))["id"], "status": "PENDING"}
        event = self._queue("ADD", lambda: self._learn(body), at_once=True)
        return {"message": "Stored.", "status": "SUCCEEDED", "event_id": event["id"], "results": event["results"]}

    def _learn(self, body):
        fields = {name: body.get(name) for name in ("metadata", "expiration_date", "immutable")}
        if "timestamp" in body:
            fields["created_at"] = datetime.fromtimestamp(body["timestamp"], UTC)
        infer, added = body.get("infer", True), []
        for message in body["messages"]:
            if message["role"] == "system" or not isinstance(message["content"], str):
                continue
            ids = {name: body.get(name) for name in IDS}
            if infer and ids["user_id"] and ids["agent_id"]:  # A fact goes to its speaker alone.
                ids["agent_id" if message["role"] == "user" else "user_id"] = None
            for text in self.extract(message["content"]) if infer else [message["content"]]:
                if not any(row["memory"] == text and ids.items() <= row.items() for row in self.rows.values()):
                    added.append(self.store(text, **ids, **fields))
        return [{"id": row["id"], "event": "ADD", "data": {"memory": row["memory"]}} for row in added]

    def _matching(self, body, *, searching=False):
        if any(name in body for name in IDS):
            raise refusal("Entity ids belong in filters.")
        wanted = compile_filters(body.get("filters"), searching=searching)
        rows = self.select(wanted, show_expired=body.get("show_expired"), ghosts=searching)
        hidden = (
            ("superseded", "merged") if body.get("latest_only") else () if body.get("include_merged") else ("merged",)
        )
        return [row for row in rows if row.get("lifecycle_state") not in hidden]

    def _list(self, request):
        options = request.body | request.query
        number, size = int(options.get("page", 1)), int(options.get("page_size", 100))
        if not 1 <= size <= 200:
            raise refusal("page_size must be from 1 to 200.")
        rows, size = self._matching(request.body), min(size, self.page_cap)
        if self.newest_first:
            rows.sort(key=lambda row: row["created_at"], reverse=True)
        if not (page := rows[(number - 1) * size : number * size]) and number != 1:
            raise Reply(404, {"detail": "Invalid page."})
        return {
            "count": len(rows),
            "next": f"{self.url}/v3/memories/?page={number + 1}" if number * size < len(rows) else None,
            "previous": f"{self.url}/v3/memories/?page={number - 1}" if number > 1 else None,
            "results": [_shown(row) for row in page],
        }

    def _search(self, request):
        body = request.body
        if not (body.get("query", "").strip() and 1 <= body.get("top_k", 10) <= 1000):
            raise refusal("A query is required, and top_k must be from 1 to 1000.")
        rows = self._matching(body, searching=True)
        hits = self.rank(rows, body["query"], body.get("top_k", 10), body.get("threshold", 0.1))
        if body.get("rerank"):  # This reranker likes short texts, and leaves the scores as they were.
            hits.sort(key=lambda hit: len(hit[1]["memory"]))
        return {"results": [_shown(row, run="run_id") | {"score": score} for score, row in hits]}

    def _row(self, memory_id):
        if not is_uuid(memory_id):
            raise refusal("memory_id should be a valid UUID")
        if memory_id.lower() not in self.rows:
            raise Reply(404, {"error": "Memory not found!"})
        return self.rows[memory_id.lower()]

    def _get(self, request, memory_id):
        return _shown(self._row(memory_id))

    def _update(self, request, memory_id):
        row, body = self._row(memory_id), request.body
        if row.get("immutable"):
            raise refusal("This memory is immutable.")
        fields = {name: body[name] for name in ("metadata", "expiration_date") if name in body}
        if self.merges_metadata:
            fields["metadata"] = (row["metadata"] or {}) | body.get("metadata", {})
        if "timestamp" in body:
            fields["created_at"] = datetime.fromtimestamp(body["timestamp"], UTC).isoformat()
        self.change(row, memory=body.get("text", row["memory"]), **fields)
        return _shown(row)

    def _delete(self, request, memory_id):
        row = self._row(memory_id)
        self._queue("DELETE", lambda: self.remove(row))
        return {"message": "Memory deleted successfully!"}

    def _history(self, request, memory_id):
        return (self.history.get(memory_id) or self.history[self._row(memory_id)["id"]])[::-1]

    def _delete_all(self, request):
        if not (ids := {name: request.query[name] for name in IDS if request.query.get(name)}):
            raise refusal("At least one filter is required.")
        ids = {} if list(ids.values()) == ["*"] * 4 else ids
        rows = [row for row in self.rows.values() if all(has_id(row, *each) for each in ids.items())]
        return {"message": "Queued.", "event_id": self._queue("DELETE_ALL", lambda: self.remove(*rows))["id"]}

    def _delete_entity(self, request, entity_type, name):
        """It takes the memories that are there when it runs, and not when it was asked for."""

        def work():
            self.remove(*(row for row in list(self.rows.values()) if has_id(row, f"{entity_type}_id", name)))
            if entity_type == "user":
                self.users.discard(name)

        return {"message": "Queued.", "event_id": self._queue("DELETE_USER", work)["id"]}

    def _feedback(self, request):
        body = request.body
        if body.get("feedback") not in ("POSITIVE", "NEGATIVE", "VERY_NEGATIVE", None):
            raise refusal("That is not a valid choice of feedback.")
        given = {name: body.get(name) for name in ("feedback", "feedback_reason")}
        self.feedback[self._row(body["memory_id"])["id"]] = given
        return {"id": str(uuid.uuid4()), **given}

    def _event(self, request, event_id):
        if event_id not in self.events:
            raise Reply(404, {"error": "Event not found."})
        return self.events[event_id]


def _shown(row, run="session_id"):
    return {name: value for name, value in row.items() if name not in UNSHOWN} | {run: row["run_id"]}
