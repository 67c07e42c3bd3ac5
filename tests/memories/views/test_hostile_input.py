import json

import pytest
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from memadmin.audit.views import AuditFilters
from memadmin.core.access import COMMAND
from memadmin.memories.filter_forms import MemoryFilters
from memadmin.memories.write import bulk, trash
from memadmin.memories.write import edits as write_edits
from memadmin.memories.write.reasons import Reason
from memadmin.people import directory
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import Page, htmx, peek, person_url, url

pytestmark = pytest.mark.sql

HOSTILE = "\"'></textarea><blink onblink=1>{{ 7|add:7 }}{0}%s"


def cursor(value):
    return urlsafe_base64_encode(json.dumps(value).encode())


JUNK = [
    "\0",
    "%_\\*(",
    "-1",
    "9" * 30,
    "²",
    "😀\u202e",
    "x" * 1001,
    "0001-01-01",
    "//[",
    "/?a=%ff#[",
    "1.\0",
    "a>1e999",
]
CURSORS = [None, [], [1, 2], [float("nan"), "\ud800"], [float("-inf"), ""], {"1": 1}]
PLACES = ["x", "1." + "9" * 30, "9" * 30 + ".1", "-62135596800000000.1", "\ud800"]


def test_hostile_text_stays_text_on_every_page(sign_in):
    tenant, client = TenantFactory(path="acme/bot/web", name=HOSTILE, product_name=HOSTILE), sign_in()
    fields = dict.fromkeys(("memory", "user_id", "agent_id", "run_id", "namespace", "kind", "source"), HOSTILE)
    fields |= {"tags": [HOSTILE], "categories": [HOSTILE], "metadata": {HOSTILE: HOSTILE}, "content": [HOSTILE]}
    memory = MemoryFactory(tenant=tenant, id=HOSTILE, **fields)
    gone = MemoryFactory(tenant=tenant, **fields | {"memory": f"Once {HOSTILE}"})
    edits = {"memory": f"{HOSTILE} too {HOSTILE}", "metadata": {"a": HOSTILE}}
    write_edits.correct_memory(
        COMMAND, memory.handle, edits, reason=Reason("wrong", note=HOSTILE), seen=memory.fingerprint
    )
    directory.save_details(COMMAND, directory.get_subject_digest(memory), name=HOSTILE, email="")
    trash.delete_memory(COMMAND, gone.handle)
    batch = bulk.create_draft(COMMAND, client.staff, "delete", [memory.handle])
    addresses = [
        *(url(route, q=q) for route in ("memories", "people", "trash") for q in ("", "blink", HOSTILE)),
        url("memories", open=memory.handle, tag=HOSTILE, at=tenant.path),
        url("memories", expiry=HOSTILE),
        url("memories", at=HOSTILE),
        url("correct", memory.handle, back=f"/{HOSTILE}"),
        url("purge", gone.handle),
        url("add_memory", person=directory.get_subject_digest(memory)),
        url("batch", batch.pk, all=1, q=HOSTILE, tag=HOSTILE),
        url("audit", person=HOSTILE),
        person_url(memory),
        person_url(memory, "describe_person"),
    ]
    conflict = client.post(url("correct", memory.handle), {"memory": HOSTILE, "reason": "wrong", "seen": "old"})
    for response in [conflict, *map(client.get, addresses)]:
        address = response.wsgi_request.get_full_path()
        assert "blink" in response.text, address
        assert not [tag for tag, attrs in Page(response).elements if tag == "blink" or "onblink" in attrs], address


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("route", "names"),
    [
        ("memories", [*MemoryFilters.base_fields, "after", "open", "at"]),
        ("audit", [*AuditFilters.base_fields, "after", "open"]),
        ("trash", ["q", "person", "after", "open"]),
        ("people", ["q", "after"]),
        ("person", ["agent", "run", "after", "open"]),
        ("add_memory", ["person", "back"]),
        ("batch", ["q", "metadata", "created_to", "all", "back"]),
    ],
)
def test_junk_in_a_query_is_never_a_server_error(sign_in, app, route, names):
    client, memory = sign_in(), MemoryFactory(tenant=app)
    batch = bulk.create_draft(COMMAND, client.staff, "tag", [memory.handle])
    address = {"person": person_url(memory), "batch": url("batch", batch.pk)}.get(route) or url(route)
    for name in names:
        for junk in JUNK:
            assert peek(client, address, {name: junk}).status_code in (200, 400, 404), (name, junk)
    for target in ("detail", "workspace", "progress"):
        assert client.get(address, headers=htmx(target)).status_code == 200, target


@pytest.mark.parametrize("q", ["", "fact"])
def test_a_damaged_cursor_is_never_a_server_error(support, app, q):
    MemoryFactory(tenant=app)
    for value in [*CURSORS, *({app.project.pk: place} for place in PLACES)]:
        assert support.get(url("memories", q=q, after=cursor(value))).status_code in (200, 400), value


def test_junk_in_a_path_is_not_found(support, app):
    junk = ["\0", f"{app.project.pk}.\0", f"{app.project.pk}.é", "9" * 30 + ".a", "."]
    for route in ("correct", "delete", "restore", "purge"):
        for handle in junk:
            assert support.post(reverse(f"memories:{route}", args=[handle]), {"confirm": "delete"}).status_code == 404
    assert support.get(url("batch", 10**30)).status_code == 404
