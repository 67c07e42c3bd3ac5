"""A fake of the hosted Mem0 Platform, as it is documented."""

import json
import uuid
from datetime import UTC, datetime

from tests.fakes.grammar import IDS, compile_filters, refusal, without_wildcards
from tests.fakes.mem0 import FakeMem0, has_id, is_day, is_uuid, now
from tests.fakes.service import Reply

UNSHOWN = ("run_id", "immutable")
UNLISTED = ("lifecycle_state", "replaced_by")  # Users report that only a read by id gives these.
METADATA_CHARACTERS, ID_CHARACTERS = 2_000, 255  # Both are reported by users.
MEDIA = ("image_url", "pdf_url", "txt_url", "mdx_url")
TYPES = {
    **dict.fromkeys((*IDS, "text", "query", "includes", "excludes", "timezone", "prompt_profile_id"), str),
    **dict.fromkeys(("custom_instructions", "agent_custom_instructions"), str),
    **dict.fromkeys(("observation_date", "observation_datetime"), str),
    **dict.fromkeys(("infer", "immutable", "enable_graph", "temporal_reasoning"), bool),
    **dict.fromkeys(("show_expired", "rerank", "latest_only", "include_merged"), bool),
    **dict.fromkeys(("metadata", "structured_data_schema"), dict),
    **dict.fromkeys(("messages", "custom_categories"), list),
    **dict.fromkeys(("timestamp", "top_k"), int),
    "reference_date": int | float | str,
}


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
        ("GET", "/v1/entities/", "_entities"),
        ("POST", "/v1/feedback/", "_feedback"),
    )

    def __init__(self):
        super().__init__()
        self.org_id, self.project_id = f"org_{uuid.uuid4().hex}", f"proj_{uuid.uuid4().hex}"
        self.page_cap, self.newest_first, self.merges_metadata = 200, False, False
        self.events, self._held = {}, None
        self.wildcards = "match"  # Beside a literal id. Mem0 does not document it, so also "ignore" or "refuse".
        self.metadata_cap = METADATA_CHARACTERS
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
        self._check_fields(body)
        if not all(map(_is_message, body["messages"])):
            raise refusal("Each message needs a role of user, assistant or system, and content.")
        if body.get("infer", True):
            return {"event_id": self._queue("ADD", lambda: self._learn(body))["id"], "status": "PENDING"}
        event = self._queue("ADD", lambda: self._learn(body), at_once=True)
        return {"message": "Stored.", "status": "SUCCEEDED", "event_id": event["id"], "results": event["results"]}

    def _check_fields(self, body):
        for name, value in body.items():
            if value is not None and not isinstance(value, TYPES.get(name, object)):
                raise Reply(400, {name: ["This has the wrong type."]})
            if name in IDS and len(value or "") > ID_CHARACTERS:
                raise Reply(400, {name: ["This is too long."]})
        if body.get("expiration_date") is not None and not is_day(body["expiration_date"]):
            raise Reply(400, {"expiration_date": ["Use YYYY-MM-DD."]})
        if len(json.dumps(body.get("metadata"))) > self.metadata_cap:
            raise Reply(400, {"metadata": ["This is too large."]})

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
        self._check_fields(body)
        filters = body.get("filters")
        wanted = compile_filters(filters, searching=searching)
        if self.wildcards == "refuse" and filters != without_wildcards(filters):
            raise refusal("Wildcards are not supported.")
        if self.wildcards == "ignore":
            wanted = compile_filters(without_wildcards(filters), searching=searching)
        rows = self.select(wanted, show_expired=body.get("show_expired"), ghosts=searching)
        hidden = (
            ("superseded", "merged") if body.get("latest_only") else () if body.get("include_merged") else ("merged",)
        )
        return [row for row in rows if row.get("lifecycle_state") not in hidden]

    def _list(self, request):
        rows = self._matching(request.body)
        if self.newest_first:
            rows.sort(key=lambda row: row["created_at"], reverse=True)
        return self._page(request, [_listed(row) for row in rows])

    def _entities(self, request):
        named = {(name.removesuffix("_id"), row[name]) for row in self.rows.values() for name in IDS if row[name]}
        entities = sorted(named | {("user", name) for name in self.users})
        return self._page(
            request, [{"id": str(n), "type": kind, "name": name} for n, (kind, name) in enumerate(entities)]
        )

    def _page(self, request, rows):
        options = (request.body or {}) | request.query
        number, size = int(options.get("page", 1)), int(options.get("page_size", 100))
        if not 1 <= size <= 200:
            raise refusal("page_size must be from 1 to 200.")
        size = min(size, self.page_cap)
        if not (page := rows[(number - 1) * size : number * size]) and number != 1:
            raise Reply(404, {"detail": "Invalid page."})
        return {
            "count": len(rows),
            "next": f"{self.url}{request.path}?page={number + 1}" if number * size < len(rows) else None,
            "previous": f"{self.url}{request.path}?page={number - 1}" if number > 1 else None,
            "results": page,
        }

    def _search(self, request):
        body = request.body
        if not (body.get("query", "").strip() and 1 <= body.get("top_k", 10) <= 1000):
            raise refusal("A query is required, and top_k must be from 1 to 1000.")
        if not 0 <= body.get("threshold", 0) <= 1:
            raise refusal("threshold must be from 0 to 1.")
        rows = self._matching(body, searching=True)
        hits = self.rank(rows, body["query"], body.get("top_k", 10), body.get("threshold", 0.1))
        if body.get("rerank"):  # This reranker likes short texts, and leaves the scores as they were.
            hits.sort(key=lambda hit: len(hit[1]["memory"]))
        return {"results": [_listed(row, run="run_id") | {"score": score} for score, row in hits]}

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
        self._check_fields(body)
        if not body.keys() & {"text", "metadata", "timestamp", "expiration_date"}:
            raise refusal("There is nothing to update.")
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


def _is_message(message):
    content = message.get("content")
    is_media = isinstance(content, dict) and content.get("type") in MEDIA and "url" in content.get(content["type"], ())
    return message.get("role") in ("user", "assistant", "system") and (isinstance(content, str) or is_media)


def _listed(row, run="session_id"):
    return {name: value for name, value in row.items() if name not in (*UNSHOWN, *UNLISTED)} | {run: row["run_id"]}


def _shown(row):
    state = {"lifecycle_state": row.get("lifecycle_state") or "active", "replaced_by": row.get("replaced_by")}
    return _listed(row) | state
