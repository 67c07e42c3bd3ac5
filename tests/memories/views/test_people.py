from memadmin.core.access import COMMAND
from memadmin.memories.models import PeopleScan
from memadmin.memories.write import trash
from tests.factories import MemoryFactory
from tests.pages import filled, find, person_url, url


def people(client, **query):
    rows = client.get(url("people", **query)).context["page"].rows
    return [(row.person.label, row.home.slug, row.memories.count if row.memories else 0) for row in rows]


def describe(client, memory):
    address = person_url(memory, "describe_person")
    form = filled(client.get(address), "seen")
    return lambda **typed: client.post(address, form | typed)


def test_the_same_id_in_two_apps_is_two_people(support, app, other_app, project):
    for tenant in (app, app, other_app, project):
        MemoryFactory(tenant=tenant)
    MemoryFactory(tenant=app, user_id=None, agent_id="bot")
    assert people(support) == [("alice", "web", 2), ("alice", "kiosk", 1), ("alice", "bot", 1)]


def test_a_persons_page_has_all_of_theirs_by_agent_and_run(support, app, other_app):
    old = MemoryFactory(tenant=app, agent_id="bot", run_id="r1", created_at="2025-01-01")
    new = MemoryFactory(tenant=app, agent_id="bot", created_at="2025-03-01")
    sourced = MemoryFactory(tenant=app, user_id=None, subject="alice", agent_id="coach", created_at="2025-02-01")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app).handle)
    MemoryFactory(tenant=app, user_id="bob", agent_id="bot")
    MemoryFactory(tenant=other_app, agent_id="bot")

    def timeline(**query):
        return [row.memory for row in support.get(person_url(old, **query)).context["dossier"].timeline.rows]

    dossier = support.get(person_url(old)).context["dossier"]
    assert (dossier.total.value, dossier.in_trash) == (3, 1)
    assert [(group.value, group.count) for group in dossier.agents + dossier.runs] == [
        ("bot", 2),
        ("coach", 1),
        ("r1", 1),
    ]
    assert (timeline(), timeline(agent="bot"), timeline(run="r1")) == ([new, sourced, old], [new, old], [old])


def test_typed_details_find_a_person(support, app):
    memory = MemoryFactory(tenant=app)
    MemoryFactory(tenant=app, user_id="bob")
    assert describe(support, memory)(name="Ana Núñez", email="ana@example.com").url == person_url(memory)
    for q in ("NÚÑ", "Ana@", "ali"):
        assert people(support, q=q) == [("Ana Núñez", "web", 1)]


def test_a_bad_address_is_named(support, app):
    assert list(describe(support, MemoryFactory(tenant=app))(email="ana").context["form"].errors) == ["email"]


def test_details_changed_meanwhile_are_replaced_only_by_a_second_save(support, app):
    memory = MemoryFactory(tenant=app)
    mine = describe(support, memory)
    describe(support, memory)(name="Theirs")
    conflict = mine(name="Mine")
    assert people(support)[0][0] == "Theirs"
    support.post(person_url(memory, "describe_person"), filled(conflict, "seen"))
    assert people(support)[0][0] == "Mine"


def test_a_projects_metadata_keys_name_people_stored_before_and_after(sign_in, app, project):
    admin = sign_in("admin", project)
    before = MemoryFactory(tenant=app, metadata={"who": "Ana Ray", "mail": "ana@example.com"})
    admin.post(url("people_keys"), {"name_key": "who", "email_key": "mail"})
    PeopleScan.objects.get().run()
    MemoryFactory(tenant=app, user_id="bob", metadata={"who": "Bo Li"})
    assert [label for label, *_ in people(admin)] == ["Ana Ray", "Bo Li"]
    assert find(admin, q="ANA@example.com") == [before.text]
    assert filled(admin.get(url("people_keys")), "name_key")["name_key"] == "who"


def test_an_orgs_admin_first_chooses_whose_keys_to_set(sign_in, app, other_project):
    assert sign_in("admin", app.org).get(url("people_keys")).context["tenants"] == [app.project, app]
