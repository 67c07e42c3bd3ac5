from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents.extraction import configuration
from memadmin.core.access import COMMAND
from memadmin.memories.masking import unmask
from memadmin.memories.masking.models import Unmasking
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import aliases
from memadmin.people.directory import get_subject_digest
from memadmin.tenants import tree
from memadmin.trail.models import Event
from tests.agents.extraction.conftest import endpoint  # noqa: F401
from tests.api.caller import Caller
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.pages import Page, find, person_url, stored, url
from tests.test_routes import ROUTES

WORD = "quokka"
WHY = {"reason": "complaint", "ticket": "SUP-7"}
PROBES = [
    {"q": WORD},
    {"q": WORD, "words": 1, "exact": 1, "person": "alice"},
    {"metadata": f"pet={WORD}"},
    {"metadata": "pet~quo"},
    {"metadata": "pet!=cat"},
    {"category": WORD},
    {"tag": WORD},
]


def mask(tenant):
    tree.configure(COMMAND, tenant, {"masking": "on"})


def plant(tenant, user_id="alice", **more):
    fields = {"metadata": {"pet": WORD}, "categories": [WORD], "tags": [WORD]} | more
    return MemoryFactory(tenant=tenant, user_id=user_id, memory=f"{user_id} keeps a {WORD} at {tenant.slug}", **fields)


@pytest.fixture(params=["local", "platform", "mem0_server"])
def _each_backend(request, project, connect):
    if request.param != "local":
        connect(project, request.getfixturevalue(request.param))


@pytest.fixture
def memory(app):
    mask(app.org)
    return plant(app)


def walk(client, handles, digests):
    """Each page that a link leads to, and each route that takes these, by GET and by an empty POST."""
    given = {"": [None], "memory": handles, "trashed": handles, "person": digests}
    waiting = [
        url(name, *filter(None, [arg]))
        for name, route in ROUTES.items()
        for arg in given.get(route.arg, [])
        if route.get != 405 and name != "account_logout"
    ]
    waiting += [url(route, open=handle) for route in ("memories", "trash") for handle in handles]
    texts = {}
    for address in waiting:
        texts[address] = (response := client.get(address, follow=True)).text
        texts[f"POST {address}"] = client.post(address).text
        if address in (url("memories"), url("trash"), url("people")) and response.status_code == 200:
            links = (attrs["href"] for tag, attrs in Page(response).elements if tag == "a")
            texts |= {link: client.get(link, follow=True).text for link in links if link.startswith("/")}
    texts["bulk"] = client.post(url("draft_batch"), {"kind": "delete", "all": "on"}, follow=True).text
    return texts


@pytest.mark.sweep
def test_no_page_shows_a_planted_word_until_its_person_is_opened(sign_in, app, memory, endpoint):  # noqa: F811
    said = {part: f"{WORD}-{part}" for part in ("note", "revised", "feedback", "trash", "content", "source", "message")}
    why = Reason("wrong", note=said["note"])
    memory = edits.correct_memory(
        COMMAND, memory.handle, {"memory": said["revised"]}, reason=why, seen=memory.fingerprint
    )
    edits.rate_memory(COMMAND, memory, rating="NEGATIVE", reason=said["feedback"])
    gone = trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory=said["trash"]).handle).memory
    record = plant(app, namespace="agent:planner", content={"pet": said["content"]}, source=said["source"])
    configuration.save_extractor(
        COMMAND, app.project, configuration.ExtractorSettings(endpoint.base_url, "small", "", "")
    )
    endpoint.draws(("Has a pet", 1))
    Caller(app).add(said["message"], user_id="alice", async_mode=False)
    client = sign_in("support", app)
    handles = [gone.handle, *(row.memory.handle for row in client.get(url("memories")).context["results"].rows)]
    assert len(handles) == 4

    assert [where for where, text in walk(client, handles, [get_subject_digest(record)]).items() if WORD in text] == []

    client.post(person_url(memory, "open_person"), WHY)
    shown = "".join(client.get(url("memory", handle)).text for handle in handles)
    assert [part for part, text in said.items() if text not in shown] == []


@pytest.mark.usefixtures("_each_backend")
def test_searches_and_filters_see_only_what_may_be_read(sign_in, app):
    mask(app.project)
    elsewhere = TenantFactory(path="acme/shop")
    support = sign_in("support", app.org)
    alice, _, clear = plant(app), plant(app, "bob"), plant(elsewhere)
    plant(app.project, app_id="unregistered")
    assert sorted(find(support)) == ["Masked"] * 3 + [clear.text]
    assert [find(support, **probe) for probe in PROBES] == [[clear.text]] * len(PROBES)
    assert [find(support, **probe, at=app.path) for probe in PROBES] == [[]] * len(PROBES)
    assert support.get(url("memories", q=WORD)).context["results"].total.value == 1
    assert WORD not in support.get(url("memory", alice.handle)).text

    support.post(url("open_memory", alice.handle), WHY)
    assert [sorted(find(support, **probe)) for probe in PROBES] == [[clear.text, alice.text]] * len(PROBES)


def test_one_app_can_mask_in_a_project_that_does_not(support, app, other_app):
    mask(app)
    masked, clear = plant(app), [plant(other_app), plant(app.project)]
    assert sorted(find(support, q=WORD)) == sorted(each.text for each in clear)
    for each in (masked, *clear):
        trash.delete_memory(COMMAND, each.handle)
    assert support.get(url("trash", q=WORD)).context["page"].total == 2
    support.post(person_url(masked, "open_person"), WHY)
    assert support.get(url("trash", q=WORD)).context["page"].total == 3


def test_no_act_confirms_a_guess(support, app, memory):
    def answers(guess):
        fields = {"memory": guess, "reason": "wrong", "seen": memory.fingerprint, "tenant": app.path}
        added = support.post(url("add_memory"), fields | {"user_id": "alice"})
        drafts = [
            support.post(url("draft_batch", q=guess), {"kind": "delete", "all": "on"}),
            support.post(url("draft_batch"), {"kind": "tag", "memory": memory.handle}),
            support.post(url("draft_batch"), {"kind": "tag", "all": "on"}),
        ]
        acts = [support.post(url(route, memory.handle), fields | {"number": 1}) for route in ("correct", "revert")]
        return [list(added.context["form"].errors), *(each.status_code for each in (*drafts, *acts))]

    assert answers(memory.text) == answers("Keeps a cat") == [["user_id"], 400, 400, 400, 403, 403]
    assert stored(memory).fingerprint == memory.fingerprint


def test_an_opening_is_audited_is_one_persons_and_lapses(sign_in, support, app, memory):
    plant(app, "bob")
    support.post(person_url(memory, "open_person"), WHY)
    event = Event.objects.get(action="person.opened")
    assert (event.details, event.actor) == (WHY | {"minutes": 30}, support.staff.actor.ref)
    assert find(support) == ["Masked", memory.text]
    assert find(sign_in("viewer", app)) == ["Masked", "Masked"]
    with time_machine.travel(timezone.now() + timedelta(minutes=31)):
        assert find(support) == ["Masked", "Masked"]
        unmask.delete_expired_unmaskings()
    assert not Unmasking.objects.exists()


def test_they_can_be_masked_again_early(support, memory):
    support.post(person_url(memory, "open_person"), WHY)
    support.post(person_url(memory, "close_person"))
    assert find(support) == ["Masked"]


@pytest.mark.parametrize("wrong", [{"reason": ""}, {"reason": "curious"}, {"ticket": ""}, {"ticket": "Alice rang"}])
def test_opening_needs_a_reason_and_a_ticket(support, memory, wrong):
    assert list(support.post(person_url(memory, "open_person"), WHY | wrong).context["form"].errors) == list(wrong)
    assert find(support) == ["Masked"]


def test_linking_someone_to_an_opened_person_does_not_open_them(support, app, memory):
    alias = plant(app, "tg:2")
    aliases.link_alias(COMMAND, get_subject_digest(memory), "tg:2")
    plant(app, "bob")
    support.post(person_url(memory, "open_person"), WHY)
    assert "bob keeps" not in support.post(person_url(memory, "link_alias"), {"alias": "bob"}).text
    support.post(person_url(memory, "link_alias"), {"alias": "bob", "seen": "bob"})
    assert find(support, q="alice") == ["Masked", alias.text, memory.text]


def test_a_memory_that_is_nobodys_is_opened_alone(support, app):
    mask(app)
    first, _ = (MemoryFactory(tenant=app, user_id=None, agent_id="bot") for _ in range(2))
    support.post(url("open_memory", first.handle), WHY)
    assert find(support) == ["Masked", first.text]


def test_officers_and_agents_are_not_affected_but_only_where_they_are_that(sign_in, app, other_app, memory):
    plant(other_app)
    officer = sign_in("privacy", app)
    StaffFactory(email=officer.staff.email, role="support", tenant=other_app)
    assert find(officer) == ["Masked", memory.text]
    assert Caller(app).everything() == [memory.text]


def test_an_admin_sets_it_only_for_their_own_tenants(sign_in, support, app, other_app):
    admin, _ = sign_in("admin", app), plant(app)
    statuses = [
        admin.post(url("masking"), {"tenant": each.path, "masking": "on"}).status_code for each in (app, other_app)
    ]
    assert (statuses, find(support)) == ([302, 404], ["Masked"])
