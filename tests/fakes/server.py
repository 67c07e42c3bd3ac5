"""A fake of the self-hosted Mem0 server, as it was seen to behave."""

import hashlib
from collections import defaultdict

from tests.fakes.mem0 import UNRELATED, FakeMem0, has_id, is_day, is_uuid, now
from tests.fakes.service import Reply

IDS = ("user_id", "agent_id", "run_id")
CAP, COUNTED_ROWS = 1_000, 10_000
UNEXPECTED = {"detail": "Upstream provider error.", "code": "unknown", "request_id": "0a1b2c3d"}


class FakeServer(FakeMem0):
    kind = "mem0-server"
    LISTING, ADDING, SEARCHING = "^/memories$", "^/memories$", "^/search$"
    ROUTES = (
        ("POST", ADDING, "_add"),
        ("GET", LISTING, "_list"),
        ("POST", SEARCHING, "_search"),
        ("GET", "/memories/([^/]+)", "_get"),
        ("PUT", "/memories/([^/]+)", "_update"),
        ("DELETE", "/memories/([^/]+)", "_delete"),
        ("GET", "/memories/([^/]+)/history", "_history"),
        ("DELETE", "/memories", "_delete_all"),
        ("GET", "/entities", "_entities"),
        ("DELETE", "/entities/(user|agent|run)/([^/]+)", "_delete_entity"),
        ("GET", "/configure", "_configuration"),
    )
    custom_instructions = None
    admin, neighbours = True, None

    def seed(self, text, *, app_id=None, **fields):
        """It has no apps, so `app_id` goes where memadmin keeps it."""
        if app_id:
            fields["metadata"] = (fields.get("metadata") or {}) | {"memadmin_app": app_id}
        return super().seed(text, **fields)

    def check_key(self, headers):
        if headers.get("X-API-Key") != self.key or "Authorization" in headers:
            raise Reply(401, {"detail": "Invalid API key."})

    def history_fields(self, row, event):
        return {"created_at": row["created_at"], "updated_at": now(), "is_deleted": event == "DELETE"}

    def _require_admin(self):
        if not self.admin:
            raise Reply(403, {"detail": "Admin role required."})

    def _configuration(self, request):
        return {"version": "v1.1"} | (
            {"custom_instructions": self.custom_instructions} if self.custom_instructions else {}
        )

    def _add(self, request):
        body, ids = request.body, _ids(request.body)
        texts = [message.get(name) for message in body["messages"] for name in ("role", "content")]
        if not all(isinstance(text, str) for text in [*texts, *ids.values(), body.get("prompt") or ""]):
            raise Reply(422, {"detail": [{"loc": ["body"], "type": "string_type"}]})
        _check_expiry(body)
        if not ids or _has_spaces(ids):
            raise Reply(400, {"detail": "An identifier with no whitespace is required."})
        infer, metadata = body.get("infer") is not False, body.get("metadata") or {}
        fields = {"expiration_date": body.get("expiration_date")} | _flattened({}, metadata) | ids
        fields["created_at"] = metadata.get("created_at")
        rows = [
            self.store(text, **fields | ({} if infer else {"role": message["role"]}))
            for message in body["messages"]
            if message["role"] != "system"
            for text in (self.extract(message["content"]) if infer else [message["content"]])
        ]
        return {"results": [{"id": row["id"], "memory": row["memory"], "event": "ADD"} for row in rows]}

    def _list(self, request):
        ids, top_k = _ids(request.query), int(request.query.get("top_k", 20))
        if not 0 <= top_k <= CAP:
            raise Reply(422, {"detail": [{"loc": ["query", "top_k"], "type": "less_than_equal"}]})
        if not ids:
            self._require_admin()
            rows = self.select(lambda row: True, show_expired=True)
            return {"results": [_shown_to_admin(row) for row in rows[:top_k]]}
        if _has_spaces(ids):
            raise Reply(502, UNEXPECTED)
        rows = self.select(lambda row: _meets(row, ids), show_expired=request.query.get("show_expired") == "true")
        return {"results": [_shown(row) for row in rows[:top_k]]}

    def _search(self, request):
        body = request.body
        filters = (body.get("filters") or {}) | _ids(body)
        ids = _ids(filters)
        if not (ids and all(isinstance(value, str) for value in ids.values())) or _has_spaces(ids):
            raise Reply(400, {"detail": "filters must contain one of user_id, agent_id and run_id."})
        if not 0 <= body.get("threshold", 0) <= 1 or body.get("top_k", 0) < 0:
            raise Reply(400, {"detail": "The threshold or top_k is out of range."})
        if not body["query"].strip():
            raise Reply(400, {"detail": "The query is empty."})
        rows = self.select(lambda row: _meets(row, filters), show_expired=body.get("show_expired"), ghosts=True)
        if self.neighbours:
            near = {row["id"] for _, row in self.rank(self.rows.values(), body["query"], self.neighbours, 0)}
            rows = [row for row in rows if row["id"] in near]
        hits = self.rank(rows, body["query"], body.get("top_k", 20), body.get("threshold", 0.1))
        most = 2 if any(score > UNRELATED for score, _ in hits) else 1  # One keyword match halves every score.
        results = [_shown(row) | {"score": score / most} for score, row in hits]
        for result in results if body.get("explain") else ():
            raw = result["score"] * most
            result["score_details"] = {
                "semantic_score": raw,
                "bm25_score": 0,
                "raw_score": raw,
                "max_possible_score": most,
            }
        return {"results": results}

    def _row(self, memory_id, *, needed=True):
        if not is_uuid(memory_id):
            raise Reply(502, UNEXPECTED)
        if needed and memory_id.lower() not in self.rows:
            raise Reply(404, {"detail": f"Memory with id {memory_id} not found"})
        return self.rows.get(memory_id.lower())

    def _get(self, request, memory_id):
        row = self._row(memory_id, needed=False)
        return row and _shown(row) | {"score": None}

    def _update(self, request, memory_id):
        row, body = self._row(memory_id), request.body
        _check_expiry(body)
        if body.get("text") is None and body.get("metadata") is None and "expiration_date" not in body:
            raise Reply(400, {"detail": "There is nothing to update."})
        fields = _flattened(row["metadata"], body.get("metadata"))
        fields |= {"expiration_date": body["expiration_date"]} if "expiration_date" in body else {}
        self.change(row, memory=body.get("text") or row["memory"], **fields)
        return {"message": "Memory updated successfully!"}

    def _delete(self, request, memory_id):
        self.remove(self._row(memory_id))
        return {"message": "Memory deleted successfully"}

    def _history(self, request, memory_id):
        return self.history.get(memory_id, [])

    def _delete_all(self, request):
        if not (ids := _ids(request.query)):
            raise Reply(400, {"detail": "At least one identifier is required."})
        return self._delete_where(ids)

    def _delete_entity(self, request, entity_type, name):
        return self._delete_where({f"{entity_type}_id": name})

    def _delete_where(self, ids):
        self._require_admin()
        self.remove(*(row for row in self.rows.values() if _meets(row, ids)))
        return {"message": "All relevant memories deleted"}

    def _entities(self, request):
        times = defaultdict(list)
        for row in list(self.rows.values())[:COUNTED_ROWS]:
            for name, value in _ids(row).items():
                times[name.removesuffix("_id"), value].append(row["created_at"])
        return [
            {"id": name, "type": kind, "total_memories": len(at), "created_at": min(at), "updated_at": max(at)}
            for (kind, name), at in sorted(times.items())
        ]


def _ids(given):
    return {name: given[name] for name in IDS if given.get(name)}


def _check_expiry(body):
    if body.get("expiration_date") is not None and not is_day(body["expiration_date"]):
        raise Reply(400, {"detail": "expiration_date must be YYYY-MM-DD."})


def _has_spaces(ids):
    return any(character.isspace() for value in ids.values() for character in value)


def _flattened(old, new):
    """Metadata is merged, and stored beside the server's own fields, so a key named like one is lost or becomes it."""
    merged = (old or {}) | (new or {})
    own = {name: merged.pop(name) for name in ("role", "expiration_date") if name in merged}
    lost = (*IDS, "id", "data", "hash", "created_at", "updated_at", "text_lemmatized")
    return own | {"metadata": {name: value for name, value in merged.items() if name not in lost} or None}


def _meets(row, filters):
    held = (row["metadata"] or {}) | _ids(row)
    return all(
        any(_meets(row, each) for each in wanted) if name == "OR" else has_id({name: held.get(name)}, name, wanted)
        for name, wanted in filters.items()
    )


def _shown(row):
    always = {name: row[name] for name in ("id", "memory", "metadata", "created_at", "updated_at")}
    if_set = {name: row[name] for name in (*IDS, "role", "expiration_date") if row.get(name)}
    return always | if_set | {"hash": hashlib.md5(row["memory"].encode()).hexdigest()}


def _shown_to_admin(row):
    shown = dict.fromkeys([*IDS, "expiration_date"]) | _shown(row)
    internal = {"text_lemmatized": row["memory"].lower()} | ({"role": shown.pop("role")} if "role" in shown else {})
    return shown | {"metadata": (row["metadata"] or {}) | internal}
