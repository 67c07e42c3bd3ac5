"""Holds the routes and the manual to the table of options, by trying every row on every kind of backend."""

import json
import re
from pathlib import Path

import pytest

from memadmin.agents import mem0_options
from memadmin.agents.mem0_options import ATTACHMENTS, OPTION_TABLE, Handling, Operation, OptionTarget
from memadmin.api.errors import NOTICE_HEADER
from memadmin.api.mem0 import memory_add, memory_delete, memory_list, memory_search, memory_update, pagination
from memadmin.api.mem0.project import GetProjectIn, UpdateProjectIn
from tests.agents.extraction.conftest import chat, endpoint  # noqa: F401
from tests.factories import MemoryFactory

MODELS = (
    *(
        memory_add.AddIn,
        memory_search.SearchIn,
        memory_list.ListIn,
        memory_update.UpdateIn,
        memory_update.BatchUpdateIn,
        memory_update.FeedbackIn,
    ),
    *(
        memory_delete.DeleteOneIn,
        memory_delete.DeleteAllIn,
        memory_delete.BatchDeleteIn,
        pagination.PageIn,
        GetProjectIn,
        UpdateProjectIn,
    ),
)
PROJECT = "/api/v1/orgs/organizations/acme/projects/bot/"
READS = (Operation.SEARCH, Operation.LIST, Operation.BROWSE, Operation.READ_PROJECT, Operation.ANY)
ANYONE = {"filters": {"user_id": "*"}}
TALK = [{"role": "user", "content": "Likes jam. Sings"}, {"role": "assistant", "content": "Noted"}]
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/jam.png"}}
# A call of each operation that has no optional option. TEA stands for the id of that memory.
CALLS = {
    Operation.ADD: ("POST", "/v1/memories/", {"messages": TALK, "user_id": "cy", "async_mode": False}),
    Operation.SEARCH: ("POST", "/v2/memories/search/", {"query": "tea", **ANYONE}),
    Operation.LIST: ("POST", "/v2/memories/", ANYONE),
    Operation.UPDATE: ("PUT", "/v1/memories/TEA/", {"expiration_date": None}),
    Operation.DELETE: ("DELETE", "/v1/memories/TEA/", {}),
    Operation.DELETE_ALL: ("DELETE", "/v1/memories/", {"user_id": "*"}),
    Operation.BATCH: ("DELETE", "/v1/batch/", {"memories": ["TEA"]}),
    Operation.FEEDBACK: ("POST", "/v1/feedback/", {"memory_id": "TEA", "feedback": "POSITIVE"}),
    Operation.BROWSE: ("GET", "/v1/entities/", {}),
    Operation.READ_PROJECT: ("GET", PROJECT, {}),
    Operation.UPDATE_PROJECT: ("PATCH", PROJECT, {"custom_instructions": ""}),
    Operation.ANY: ("GET", "/v1/memories/TEA/", {}),
}
# A value that makes a difference to that call. An option that is not here is tried with true.
VALUES = {
    **{"user_id": "bob", "agent_id": "desk", "run_id": "r1", "app_id": "web", "org_id": "rival", "project_id": "rival"},
    **dict.fromkeys(["top_k", "limit", "page_size", "offset"], 1),
    **dict.fromkeys(["messages", "query", "keywords", "text", "memory", "feedback_reason"], "coffee"),
    **dict.fromkeys(["includes", "excludes", "custom_instructions", "agent_custom_instructions"], "quokkas"),
    **dict.fromkeys(["start_date", "end_date", "timestamp", "reference_date", "observation_date"], "2021-06-01"),
    **dict.fromkeys(["memory_ids", "ids", "memories"], ("COFFEE",)),
    **{"memory_id": "COFFEE", "filters": {"user_id": "bob"}, "metadata": {"cup": 2}, "categories": ["drinks"]},
    **{"page": 2, "threshold": 1, "fields": ["memory"], "output_format": "v1.1", "expiration_date": "2999-01-01"},
    **{"infer": False, "feedback": "NEGATIVE", "custom_categories": [{"pets": "quokkas"}], "timezone": "UTC"},
    **{"structured_data_schema": {"type": "object"}, "prompt_profile_id": "p1"},
    "observation_datetime": "2021-06-01T09:00:00Z",
}
# These need more than one value beside an add's usual ones.
ADDS = {
    "agent_id": {"user_id": None, "agent_id": "desk"},
    "filters": {"filters": {"run_id": "r1"}},
    "deduced_memories": {"infer": False, "deduced_memories": ["Likes quokkas"]},
    "agent_custom_instructions": {"user_id": None, "agent_id": "desk", "agent_custom_instructions": "quokkas"},
    ATTACHMENTS: {"messages": [*TALK, {"role": "user", "content": IMAGE}]},
}
# These need a slow service, a fact that changes, a model or a question about a day, so they have tests of their own.
SHOWN_ELSEWHERE = ("async_mode", "force_add_only", "rerank", "reference_date")
_ID_OR_TODAY = re.compile(r'[0-9a-f]{8}-[0-9a-f-]{27}|20(?!2[0-2])\d\d-\d\d-\d\dT[^"]+|"structured_attributes": {.*?}')


class Trial:
    """Makes one operation's call, each time on the same memories, and notes all that comes of it."""

    def __init__(self, api, tenant, operation, service):
        self.api, self.tenant, self.operation, self.service = api, tenant, operation, service
        self.ids = {}

    def seed(self):
        self.api.delete("/v1/memories/?user_id=*&agent_id=*&run_id=*&app_id=*")
        if self.operation is Operation.UPDATE_PROJECT:
            self.api.send("PATCH", PROJECT, {"custom_categories": []})
        if self.operation in (Operation.ADD, Operation.UPDATE_PROJECT):
            return
        tea = MemoryFactory(tenant=self.tenant, memory="Likes tea", created_at="2020-01-01")
        ids = {"user_id": "bob", "agent_id": "desk", "run_id": "r1", "app_id": "web", "created_at": "2022-01-01"}
        coffee = MemoryFactory(tenant=self.tenant, memory="coffee", metadata={"cup": 2}, categories=["drinks"], **ids)
        MemoryFactory(tenant=self.tenant, memory="Had tea", created_at="2020-02-01", expiration_date="2020-03-01")
        for day, state in enumerate(("superseded", "merged"), 1):
            old = {"lifecycle_state": state, "replaced_by": tea.id, "created_at": f"2020-04-0{day}"}
            MemoryFactory(tenant=self.tenant, memory=f"Is {state} tea", **old)
        self.ids = {"TEA": tea.id, "COFFEE": coffee.id}

    def run(self, extra):
        writes = self.operation not in READS
        if writes or not self.ids:
            self.seed()
        call = json.dumps([*CALLS[self.operation][:2], CALLS[self.operation][2] | extra])
        for name, memory_id in self.ids.items():
            call = call.replace(name, memory_id)
        before = len(self.service.requests) if self.service else 0
        self.response = self.api.send(*json.loads(call))
        self.sent = json.dumps([request.body for request in self.service.requests[before:]] if self.service else [])
        outcome = json.dumps([self.response.json(), self.read_back() if writes else None])
        for name, memory_id in self.ids.items():
            outcome = outcome.replace(memory_id, name)
        return _ID_OR_TODAY.sub("", outcome)

    def read_back(self):
        if self.operation is Operation.UPDATE_PROJECT:
            return self.api.get(PROJECT)
        anyone = {"OR": [{"user_id": "*"}, {"agent_id": "*"}]}
        stored = self.api.post("/v2/memories/", {"filters": anyone, "show_expired": True, "include_merged": True})
        return sorted(stored, key=lambda memory: memory["memory"])


def example(operation, name):
    if operation is Operation.ADD and name in ADDS:
        return ADDS[name]
    return {name: VALUES.get(name, True)}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("operation", "target"),
    [
        (operation, target)
        for operation in Operation
        for target in OptionTarget
        if target is OptionTarget.LOCAL
        or operation is Operation.ADD
        or (target is not OptionTarget.VERBATIM and PROJECT not in CALLS[operation])
    ],
)
def test_each_option_does_what_its_row_says(request, wiper, project, connect, operation, target):
    service = None
    if target in (OptionTarget.PLATFORM, OptionTarget.SERVER):
        service = request.getfixturevalue("platform" if target is OptionTarget.PLATFORM else "mem0_server")
        connect(project, service)
    elif target is OptionTarget.LOCAL and operation is Operation.ADD:
        service = request.getfixturevalue("chat")
    trial = Trial(wiper, project, operation, service)
    usual = trial.run({})
    assert (trial.response.status_code, NOTICE_HEADER in trial.response) == (200, False)
    for row in OPTION_TABLE[operation]:
        for name in row.names.split():
            outcome = trial.run(example(operation, name))
            check(trial, name, row.handling(target), differs=outcome != usual)
    rows = [row for row in OPTION_TABLE[operation] if {row.platform, row.verbatim} != {Handling.APPLIED}]
    typed = (ATTACHMENTS, "feedback", "force_add_only")
    optional = [name for row in rows for name in row.names.split() if name not in typed]
    for neutral in (None, "", []) if optional else ():
        assert trial.run(dict.fromkeys(optional, neutral)) == usual
        assert NOTICE_HEADER not in trial.response


def check(trial, name, handling, *, differs):
    response = trial.response
    if handling is Handling.REFUSED:
        assert (response.status_code, response.json()["code"]) == (400, "unsupported"), name
        assert re.fullmatch(rf"`{name}` cannot be applied here\. \w.+\.", response.json()["detail"])
        return
    if trial.operation is Operation.ANY and handling is Handling.APPLIED:
        assert response.status_code in (403, 404), name
        return
    assert response.status_code == 200, (name, response.json())
    if handling is Handling.REPORTED:
        assert ("images and documents" if name == ATTACHMENTS else f"`{name}`") in response[NOTICE_HEADER]
    elif handling is Handling.PASSED_ON:
        spelled = IMAGE if name == ATTACHMENTS else example(trial.operation, name)[name]
        in_prompt = spelled == "quokkas" and re.search(r'"prompt": "[^"]*quokkas', trial.sent)
        assert in_prompt or json.dumps({"content" if name == ATTACHMENTS else name: spelled})[1:-1] in trial.sent, name
        assert NOTICE_HEADER not in response, name
    elif handling is Handling.HINT:
        assert not differs, name
    else:
        assert differs or "quokkas" in trial.sent or name in SHOWN_ELSEWHERE, name


@pytest.mark.parametrize("model", MODELS)
def test_a_route_takes_exactly_the_options_that_some_backend_uses(model):
    used = {Handling.APPLIED, Handling.PASSED_ON}
    rows = mem0_options.get_rules(model.operation)
    names = {name for name in rows if used & set(map(rows[name].handling, OptionTarget))}
    assert set(model.model_fields) == names - {ATTACHMENTS}


def markdown(operation):
    targets = [target for target in OptionTarget if operation is Operation.ADD or target is not OptionTarget.VERBATIM]
    if PROJECT in CALLS[operation]:
        targets = [OptionTarget.LOCAL]
    lines = [["Option", *targets, "Note"]]
    for row in OPTION_TABLE[operation]:
        names = ", ".join(f"`{name}`" for name in row.names.split())
        lines.append(
            ["Images and documents" if row.names == ATTACHMENTS else names, *map(row.handling, targets), row.note]
        )
    head, *rows = (f"| {' | '.join(cells)} |".replace("|  |", "| |") for cells in lines)
    return "\n".join([f"## {operation}", "", head, "|---" * len(lines[0]) + "|", *rows, "", ""])


@pytest.mark.parametrize("operation", Operation)
def test_the_manual_shows_the_table(operation):
    assert markdown(operation) in (Path(__file__).parents[3] / "docs/options.md").read_text()
