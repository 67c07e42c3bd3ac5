import json

import pytest

from memadmin.agents import deletion
from memadmin.agents.extraction import configuration, endpoint
from memadmin.agents.extraction.models import Extractor
from memadmin.agents.keys import api_keys
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Agent
from memadmin.agents.profiles import profile_edits
from memadmin.backends.inference import catalogue, choices
from memadmin.core import signatures
from memadmin.core.access import COMMAND
from memadmin.core.errors import Invalid
from memadmin.core.secrets import decrypt
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.site import backend_change
from memadmin.site.search_settings.configuration import switch_to_model
from memadmin.tenants import connections
from memadmin.tenants.models import Connection, Staff
from memadmin.tenants.roles import Role
from memadmin.tenants.signin import passwords, totp
from memadmin.tenants.team import members
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.site.tenant_admin.steps import delete
from tests.tenants.steps import ANA, OTHER_PASSWORD, PASSWORD, code_for, log_in, reach


@pytest.fixture
def ana(history, app):
    member = StaffFactory(email=ANA, role="support", tenant=app)
    passwords.set_password(member, PASSWORD)
    return member


def works(token):
    key = find_key(token)
    return bool(key and key.live)


def test_an_old_password_does_not_come_back(history, ana):
    with history.lost():
        passwords.set_password(ana, OTHER_PASSWORD)

    assert "Kept as they last were: passwords (1)." in history.apply()
    assert (reach(log_in(password=PASSWORD)), reach(log_in(password=OTHER_PASSWORD))) == ([], ["acme/bot/web"])


def test_two_step_sign_in_stays_on_and_spent_codes_stay_spent(history, ana):
    secret = totp.generate_secret()
    with history.lost():
        spent, unspent, *_ = totp.turn_on(ana, secret, first := code_for(secret))
        totp.verify(ana, spent)

    history.apply()

    assert reach(log_in()) == []
    for code in (spent, first):
        with pytest.raises(Invalid):
            totp.verify(ana, code)
    totp.verify(ana, unspent)
    totp.verify(ana, code_for(secret, 1))


def test_a_lost_phone_that_was_reset_opens_nothing(history, ana):
    totp.turn_on(ana, secret := totp.generate_secret(), code_for(secret))
    with history.lost():
        totp.reset(COMMAND, ana)

    history.apply()

    assert Staff.objects.values_list("encrypted_totp", "recovery_digests").get() == ("", [])


def test_a_password_chosen_after_the_ledger_stands_and_the_rest_is_still_applied(history, ana):
    with history.lost():
        passwords.set_password(ana, "the ledger's password")
        totp.turn_on(ana, secret := totp.generate_secret(), code_for(secret))
    passwords.set_password(Staff.objects.get(), OTHER_PASSWORD)

    history.apply()

    ana.refresh_from_db()
    assert (ana.check_password(OTHER_PASSWORD), decrypt(ana.encrypted_totp)) == (True, secret)


def test_new_staff_and_changed_roles_stay(history, ana, app):
    with history.lost():
        members.change_role(COMMAND, ana.memberships.get(), Role.ADMIN)
        passwords.set_password(StaffFactory(email="new@example.com", role="support", tenant=app), OTHER_PASSWORD)
        StaffFactory(role="admin", tenant=TenantFactory(path="undone"))

    history.apply()

    assert list(ana.memberships.values_list("role", flat=True)) == ["admin"]
    assert reach(log_in("new@example.com", OTHER_PASSWORD)) == ["acme/bot/web"]


def test_an_older_ledger_grants_no_role_and_revives_no_key_that_a_later_one_took_away(history, app):
    with history.lost():
        leaver = StaffFactory(role="support", tenant=app)
        token = api_keys.issue_key(COMMAND, app, agent="bot")
        older = history.keep_ledger()
        members.remove_roles(COMMAND, leaver, tenant=None)
        api_keys.revoke_key(COMMAND, token)

    history.apply()
    history.apply(older)

    assert (leaver.memberships.count(), works(token)) == (0, False)


def test_a_rotated_keys_successor_works_and_an_agent_gains_no_power_back(history, app):
    old = api_keys.issue_key(COMMAND, app, agent="bot", settings={"allow_wipe": True, "context_limit": 5})
    with history.lost():
        new = api_keys.rotate_key(COMMAND, old, overlap_hours=0)
        other = api_keys.issue_key(COMMAND, app, agent="later", settings={"read_only": True})
        profile_edits.save_profile(COMMAND, app, "bot", {"allow_wipe": False, "context_limit": 9})

    history.apply()

    assert [works(token) for token in (old, new, other)] == [False, True, True]
    profiles_now = Agent.objects.order_by("name").values_list("name", "read_only", "allow_wipe", "context_limit")
    assert list(profiles_now) == [("bot", False, False, 5), ("later", True, False, 5)]


def test_a_deleted_agent_stays_deleted_and_a_new_one_keeps_working_under_a_name_that_was_freed(history, app):
    gone, renamed = (find_key(api_keys.issue_key(COMMAND, app, agent=name)).agent for name in ("gone", "bot"))
    with history.lost():
        deletion.delete_agent(COMMAND, gone.pk, typed="gone")
        profile_edits.rename_agent(COMMAND, renamed.pk, name="old bot", as_id=True)
        tokens = [api_keys.issue_key(COMMAND, app, agent=name) for name in ("gone", "bot")]

    history.apply()

    assert list(Agent.objects.exclude(deleted_at=None)) == [gone]
    assert [find_key(token).agent.default_id for token in tokens if works(token)] == ["gone", "bot"]


def test_an_old_ledger_fixes_no_agent_to_someone_who_has_been_erased_since(history, app):
    MemoryFactory(tenant=app)
    with history.lost():
        api_keys.issue_key(COMMAND, app, agent="bot", settings={"user_id": "alice"})
    jobs.run_to_receipt(jobs.erase_people(COMMAND, app, list(Person.objects.all())))

    history.apply()

    assert Agent.objects.get().user_id == ""


def test_an_old_ledger_opens_nothing_of_a_tenant_that_has_been_deleted_since(history, app):
    with history.lost():
        token = api_keys.issue_key(COMMAND, app, agent="bot")
        member = StaffFactory(role="support", tenant=app)
    delete(app)

    history.apply()

    assert (works(token), member.memberships.count()) == (False, 0)


def test_mem0s_key_stays_as_it_last_was(history, project, connect, mem0):
    connect(project, mem0)
    with history.lost():
        mem0.key = "m0-rotated"
        connect(project, mem0)

    assert "connections to Mem0 (1)" in history.apply()
    assert decrypt(Connection.objects.get().encrypted_key) == "m0-rotated"


def test_a_project_stays_connected_or_disconnected(history, project, other_project, connect, platform):
    connect(project, platform)
    with history.lost():
        backend_change.connect_project(COMMAND, project, connections.ConnectionSettings(connections.LOCAL))
        connect(other_project, platform)

    history.apply()

    assert [connection.project for connection in Connection.objects.all()] == [other_project]


def test_an_extractors_key_stays_and_its_instructions_go_back(history, project, monkeypatch):
    monkeypatch.setattr(endpoint, "extract_facts", lambda extractor, turns: [])
    configuration.save_extractor(
        COMMAND, project, configuration.ExtractorSettings("https://llm.example.com/v1", "small", "leaked", "Be brief")
    )
    with history.lost():
        configuration.save_extractor(
            COMMAND,
            project,
            configuration.ExtractorSettings("https://llm.example.com/v1", "small", "fresh", "A mistake"),
        )

    history.apply()

    extractor = Extractor.objects.get()
    assert (decrypt(extractor.encrypted_key), extractor.instructions) == ("fresh", "Be brief")


def test_a_ledger_holds_no_credential_in_clear(history, ana, app, connect, platform):
    totp.turn_on(ana, secret := totp.generate_secret(), code_for(secret))
    key = find_key(api_keys.issue_key(COMMAND, app, agent="bot", settings={"user_id": "pinned.person"}))
    connection = connect(app.project, platform)

    text = history.keep_ledger().read_text()

    hidden = (ANA, ana.password, ana.encrypted_totp, *ana.recovery_digests, key.digest, connection.encrypted_key)
    assert [value for value in (*hidden, "pinned.person") if value in text] == []


def test_a_ledger_of_version_1_is_applied_and_says_what_it_could_not_know(history, ana, app):
    token = api_keys.issue_key(COMMAND, app, agent="bot")
    with history.lost():
        api_keys.revoke_key(COMMAND, token)
    body = json.loads(history.ledger.read_text())
    for name in ("decisions", "sealed", "signature"):
        del body[name]
    history.ledger.write_text(json.dumps(signatures.sign("ledger", body | {"v": 1})))

    said = history.apply()

    assert "is of version 1. It could not know of deletes for good, delete-alls, unlinks, passwords" in said
    assert (works(token), reach(log_in())) == (False, ["acme/bot/web"])


def test_no_text_goes_to_an_embeddings_endpoint_that_was_left_since(history, settings):
    settings.EMBEDDING_MODEL = None
    choices.save_choice(choices.ModelChoice((choices.ModelSource("small", "https://left.example.com/v1"),), False))
    with history.lost():
        switch_to_model(COMMAND, catalogue.ENGLISH)

    history.apply()

    assert choices.read_choice().sources == (choices.ModelSource(catalogue.ENGLISH),)
