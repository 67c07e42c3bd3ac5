"""People are found by address too, and finding nobody is an outcome of its own."""

import json

import pytest
from django.core.management import CommandError

from memadmin.agents.usage import activity
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.people import legal_holds, lookup
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Hold
from memadmin.privacy.erasure import jobs, targets
from memadmin.privacy.erasure.models import Erasure
from tests import pages
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.conftest import stored
from tests.privacy.requests.steps import act, exported, fresh, raised, started

NOBODY = "Nobody is known here under that id"
ADDRESS = {"email": "vera@example.com"}
HOLD = {"tenant": "acme", "reference": "CASE-1"}


@pytest.fixture
def vera(app, addresses):
    return MemoryFactory(tenant=app, user_id="vera", memory="Keeps a quokka", metadata=ADDRESS)


@pytest.fixture
def hold(run):
    return lambda act, user, *more: run("hold", act, "acme", "--user", user, "--reference", "CASE-1", *more)


def held(*memories):
    return [bool(legal_holds.find_held_digests([get_subject_digest(memory)])) for memory in memories]


def test_erase_finds_a_person_by_address(erase, vera):
    assert not erase("Vera@Example.com").get("nobody_held")
    assert not pages.stored(vera)


def test_erase_finds_by_address_someone_known_only_to_mem0(erase, project, app, addresses, mem0, connect):
    connect(project, mem0, direct=True)
    mem0.seed("Keeps a quokka", user_id="vera", app_id="web", metadata=ADDRESS)
    mem0.seed("Keeps a wombat", user_id="bob", app_id="web")
    erase("vera@example.com")
    assert mem0.texts() == ["Keeps a wombat"]


def test_erase_offers_near_spellings_and_erases_nobody_only_on_purpose(erase, run, vera):
    with pytest.raises(CommandError, match=f"{NOBODY}.*Did you mean 'vera' in acme/bot/web.*--allow-unknown"):
        erase("Vera")
    assert NOBODY in run("erase", "acme", "--user", "Vera")
    assert not Erasure.objects.exists()

    assert erase("Vera", "--allow-unknown")["nobody_held"]
    assert pages.stored(vera)


def test_an_address_that_two_people_in_one_app_share_erases_neither(erase, app, vera):
    MemoryFactory(tenant=app, user_id="her-son", metadata=ADDRESS)
    with pytest.raises(CommandError, match=r"Several people match.*Name one by app and id\.$"):
        erase("vera@example.com", "--all-apps")
    assert not Erasure.objects.exists()


def test_someone_who_has_only_asked_is_not_nobody(officer, app):
    Caller(app).found("Where is my quokka?", {"user_id": "vera"})
    activity.flush()
    act(officer, request := raised(app, "access", "vera"), "verify")
    page = officer.get(url("request_plan", request.pk))
    assert (len(page.context["matches"]), NOBODY in page.text) == (1, False)
    assert "quokka" in officer.get(url("access_export", exported(app, "vera").pk, "json")).getvalue().decode()


def test_a_namesake_who_has_only_asked_is_offered_too(officer, app, other_app):
    for tenant in (app.project, other_app):
        Caller(tenant).found("Where is my quokka?", {"user_id": "zoe"})
    activity.flush()
    MemoryFactory(tenant=app, user_id="zoe")
    act(officer, request := raised(app.org, "access", "zoe"), "verify")
    page = officer.get(url("request_plan", request.pk)).context
    assert (sorted(match.person.app_id for match in page["matches"]), page["ticked"]) == (["kiosk", "web"], [])


def test_someone_who_has_only_asked_in_no_app_is_one_person(erase, project, other_app):
    Caller(project).found("Where is my quokka?", {"user_id": "vera"})
    activity.flush()
    receipt = erase("vera", at="acme")
    assert (len(receipt["people"]), receipt["verified"], "quokka" in stored()) == (1, True, False)


@pytest.mark.parametrize("kind", ["access", "erasure", "correction", "stop"])
def test_a_request_that_matches_nobody_ticks_nothing_and_ends_saying_so(transactional_db, officer, app, vera, kind):
    act(officer, request := raised(app, kind, "vrea", note="Wrote in"), "verify")
    page = officer.get(address := url("request_plan", request.pk))
    assert ([match.person.user_id for match in page.context["matches"]], page.context["ticked"]) == (["vera"], [])
    assert "Tick at least one" in officer.post(address, {"save": ""}).text
    assert "not both" in officer.post(address, {"people": ["nobody", get_subject_digest(vera)], "save": ""}).text

    officer.post(address, {"people": "nobody", "save": ""})
    assert act(officer, request, "run", confirm="vrea") is None

    if kind == "erasure":
        assert jobs.run_to_receipt(fresh(request).erasure).nobody_held
    if kind == "access":
        request.exports.get().run()
        assert json.loads(officer.get(url("access_export", request.pk, "json")).getvalue())["people"] == []
    page = officer.get(url("request", request.pk))
    assert ("Nobody was known" in page.text or NOBODY in page.text, "Erased and verified" in page.text) == (True, False)
    assert pages.stored(vera)


def test_an_erasure_of_nobody_does_not_pass_for_someone_who_was_erased(erase, officer, app, vera):
    erase("Vera", "--allow-unknown", at="acme")
    page = officer.get(url("request", raised(app.org, "access", "Vera").pk))
    assert ("has been erased" in page.text, get_subject_digest(vera) in page.text) == (False, True)


def test_a_near_spelling_can_be_chosen_and_takes_the_place_of_what_was_typed(officer, app, vera):
    request = raised(app, "erasure", "vera@example.org")
    assert act(officer, request, "identify", people=get_subject_digest(vera)) is None
    assert (fresh(request).user_id, fresh(request).people) == ("vera", [get_subject_digest(vera)])


def test_nobody_cannot_be_chosen_once_someone_matches_or_while_mem0_is_silent(officer, app, connect, platform):
    connect(app.project, platform)
    act(officer, request := raised(app, "access", "vera"), "verify")
    address, choice, key = url("request_plan", request.pk), {"people": "nobody", "save": ""}, platform.key
    platform.key = "changed"
    assert "Mem0 could not be asked" in officer.post(address, choice).text
    platform.key = key
    assert officer.post(address, choice).status_code == 302

    MemoryFactory(tenant=app, user_id="vera")

    assert "Tick them again" in act(officer, request, "run")
    assert "Someone matches" in officer.post(address, choice).text


def test_the_hold_command_finds_by_address_and_holds_nobody_only_on_purpose(hold, vera):
    with pytest.raises(CommandError, match=r"No hold was placed.*Did you mean 'vera'"):
        hold("add", "Vera")
    assert not Hold.objects.exists()
    assert NOBODY in hold("add", "Vera", "--allow-unknown")
    assert held(vera) == [False]

    assert "stands on 'vera' in acme/bot/web" in hold("add", "vera@example.com")
    assert held(vera) == [True]
    hold("release", "vera@example.com")
    assert held(vera) == [False]


def test_the_hold_command_needs_a_choice_among_several(hold, other_app, vera):
    card = MemoryFactory(tenant=other_app, user_id="card-7", metadata=ADDRESS)
    for act_name, expected in (("add", True), ("release", False)):
        with pytest.raises(CommandError, match=r"Several people match.*--all-apps"):
            hold(act_name, "vera@example.com")
        hold(act_name, "vera@example.com", "--all-apps")
        assert held(vera, card) == [expected, expected]


def test_the_holds_page_offers_near_spellings_and_ticks_nothing(officer, vera):
    page = officer.post(url("holds"), HOLD | {"user_id": "Vera"})
    assert (NOBODY in page.text, get_subject_digest(vera) in page.text, page.context["form"].ticked) == (True, True, [])
    officer.post(url("holds"), HOLD | {"user_id": "Verra", "allow_unknown": "Vera"})  # Ticked, and then retyped.
    assert not Hold.objects.exists()

    page = officer.post(url("holds"), HOLD | {"user_id": "Vera", "allow_unknown": "Vera"}, follow=True)
    assert (NOBODY in str(pages.toast(page)), held(vera)) == (True, [False])
    officer.post(url("holds"), HOLD | {"user_id": "Vera", "people": get_subject_digest(vera)})
    assert held(vera) == [True]


def test_the_holds_page_holds_only_the_namesake_who_is_ticked(officer, other_app, vera):
    namesake = MemoryFactory(tenant=other_app, user_id="vera")
    assert "Several people match" in officer.post(url("holds"), HOLD | {"user_id": "vera"}).text
    officer.post(url("holds"), HOLD | {"user_id": "vera", "people": get_subject_digest(vera)})
    assert held(vera, namesake) == [True, False]


def test_a_hold_on_someone_who_is_erased_as_it_is_placed_says_so(erase, hold, vera):
    with barrier(targets, "discover_people", lambda: erase("vera")), pytest.raises(CommandError, match=NOBODY):
        hold("add", "vera")
    assert not Hold.objects.exists()


def test_a_hold_that_is_placed_during_an_erasure_says_that_some_is_gone(officer, app, vera):
    started(app, "erasure", "vera")
    page = officer.post(url("holds"), HOLD | {"user_id": "vera"}, follow=True)
    assert "erasure had already begun" in str(pages.toast(page))


def test_a_stop_is_lifted_by_address_and_near_spellings_are_only_offered(officer, app, vera):
    started(app, "stop", "vera")
    assert get_subject_digest(vera) in officer.post(url("lift_stop"), {"tenant": "acme", "user_id": "Vera"}).text
    with pytest.raises(Conflict, match="not to be remembered"):
        MemoryFactory(tenant=app, user_id="vera")
    officer.post(url("lift_stop"), {"tenant": "acme", "user_id": "vera@example.com"})
    assert MemoryFactory(tenant=app, user_id="vera").key


@pytest.mark.parametrize(("text", "offered"), [("nina@example.com", []), ("vera@exmaple.com", ["vera"])])
def test_searching_for_an_address_that_nobody_has_lists_no_memories(support, app, vera, text, offered):
    MemoryFactory(tenant=app, user_id="bob", memory=f"Was once written to by {text}")

    page = support.get(url("memories", q=text))

    results = page.context["results"]
    assert (results.rows, [person.user_id for person, _ in results.people]) == ([], offered)
    assert "Nobody has this email address" in page.text
    assert support.get(url("memories", q=text, words="1")).context["results"].rows


def test_an_unknown_address_lists_no_memories_at_mem0_either(support, project, app, mem0, connect):
    connect(project, mem0)
    MemoryFactory(tenant=app, memory="Writes to nina@example.com")
    assert "Nobody has this email address" in support.get(url("memories", q="nina@example.com")).text


@pytest.mark.parametrize(
    ("text", "is_near"),
    [
        *((text, True) for text in ("VERA", "vrea", "ver", "verra", "wera", "vera@mail.example", "vera@exmple.com")),
        *((text, False) for text in ("omar", "v", "%", "v__a", "nina@example.com", "x" * 200)),
    ],
)
def test_near_spellings_are_one_slip_away(app, other_project, vera, text, is_near):
    MemoryFactory(tenant=other_project, user_id="vera")
    found = targets.look_up_people(COMMAND, app.org, text)
    assert (found.matches, [person.digest for person in found.similar]) == ([], [get_subject_digest(vera)] * is_near)
    with pytest.raises(lookup.ChoiceNeeded):
        lookup.choose_people(found)
