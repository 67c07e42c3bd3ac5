"""Calls the API as an agent does."""

import json

from django.test import Client

from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.tenants.roles import Role
from memadmin.tenants.tokens.service_tokens import issue_token
from memadmin.trail.models import Event


class Caller:
    """`Caller(app, allow_wipe=True)` holds a new key. Each call checks its status, and returns the JSON."""

    def __init__(self, tenant, agent=None, *, confined_to=None, **settings):
        agent = agent or "-".join(["bot", *settings])
        self.key = issue_key(COMMAND, tenant, agent=agent, settings=settings, user_id=confined_to)
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Token {self.key}"})

    def send(self, method, path, body=None):
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        return self.client.generic(method, path, data, content_type="application/json")

    def call(self, method, path, body=None, status=200):
        response = self.send(method, path, body)
        answer = response.json()
        assert response.status_code == status, answer
        if status >= 400:
            assert answer["detail"] == answer["error"] != ""
        return answer

    def get(self, path, status=200):
        return self.call("GET", path, status=status)

    def post(self, path, body, status=200):
        return self.call("POST", path, body, status)

    def put(self, path, body, status=200):
        return self.call("PUT", path, body, status)

    def delete(self, path, body=None, status=200):
        return self.call("DELETE", path, body, status)

    def add(self, text, **fields):
        """Store one memory, and return its id."""
        [result] = self.post("/v3/memories/add/", {"messages": text, **fields})["results"]
        return result["id"]

    def listed(self, filters, **options):
        return texts(self.post("/v2/memories/", {"filters": filters, **options}))

    def found(self, query, filters, **options):
        return texts(self.post("/v2/memories/search/", {"query": query, "filters": filters, **options}))

    def everything(self):
        anyone = [{owner: "*"} for owner in ("user_id", "agent_id", "run_id", "app_id")]
        return self.listed({"OR": anyone}, show_expired=True)


class Manager(Caller):
    """`Manager("privacy", org)` holds a new service token. Its paths are below /manage/v1/."""

    def __init__(self, role="operator", tenant=None, *, maker=COMMAND):
        self.key = issue_token(maker, f"{role}-sync", role=Role(role), tenant=tenant)
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {self.key}"})

    def send(self, method, path, body=None):
        return super().send(method, path if path.startswith(("/", "http")) else f"/manage/v1/{path}", body)

    def patch(self, path, body, status=200):
        return self.call("PATCH", path, body, status)


def texts(memories):
    return sorted(memory["memory"] for memory in memories)


def refusals():
    """The code of each refusal in the audit log, oldest first."""
    return [event.details["code"] for event in Event.objects.filter(outcome="refused").order_by("pk")]
