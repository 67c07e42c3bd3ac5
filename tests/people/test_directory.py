import pytest

from memadmin.core.access import COMMAND, Permission
from memadmin.core.errors import Conflict, Forbidden, Invalid, NotFound
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants import tree
from memadmin.tenants.permissions import AccessibleTenants
from tests.factories import MemoryFactory
from tests.memories.helpers import as_role, correct

pytestmark = pytest.mark.sql


def reach(access=COMMAND):
    return AccessibleTenants(access, Permission.READ)


@pytest.fixture
def alice(app):
    tree.configure(COMMAND, app.project, {"name_key": "name", "email_key": "email"})
    details = {"name": "Élodie Strauß", "email": "Elodie@example.com"}
    return MemoryFactory(tenant=app, metadata=details, created_at="2025-01-31")


def describe(memory, access=COMMAND, name="", email="", **options):
    return directory.save_details(access, directory.get_subject_digest(memory), name=name, email=email, **options)


@pytest.mark.parametrize("text", ["ALICE", " élodie  STRAUSS ", "E\u0301lodie Strauß", "elodie@EXAMPLE.com"])
def test_a_person_is_found_by_id_name_or_address_in_any_letter_case(alice, text):
    assert directory.find_exact_matches(reach(), text).get().user_id == "alice"


@pytest.mark.parametrize(("text", "found"), [("stra élo", 1), ("ali", 1), ("elodie@", 1), ("lodie", 0), ("%", 0)])
def test_a_person_is_suggested_by_the_starts_of_words(alice, text, found):
    assert directory.find_by_prefix(reach(), text).count() == found


def test_the_same_id_in_another_app_or_letter_case_is_another_person(alice, app, other_app):
    MemoryFactory(tenant=app, user_id="Alice")
    theirs = MemoryFactory(tenant=other_app)
    access = as_role("admin", app)
    assert (Person.objects.count(), directory.select_visible_people(reach(access)).count()) == (3, 2)
    with pytest.raises(NotFound):
        describe(theirs, access, name="Someone")


def test_the_newest_memory_gives_the_details_even_after_an_older_one_is_edited(alice, app):
    MemoryFactory(tenant=app, metadata={"email": "new@example.com", "name": {"not": "text"}})
    correct(alice, memory="Edited")
    person = Person.objects.get()
    assert (person.name, person.email) == ("Élodie Strauß", "new@example.com")


def test_typed_details_win_and_blank_ones_fall_back(alice):
    assert describe(alice, name="Ellie").name == "Ellie"
    assert directory.find_exact_matches(reach(), "ellie").count() == 1
    assert describe(alice).name == "Élodie Strauß"


def test_details_are_refused_when_stale_malformed_or_from_a_viewer(alice, app):
    seen = directory.hash_details(Person.objects.get())
    describe(alice, name="Ellie", seen=seen)
    with pytest.raises(Conflict):
        describe(alice, name="Other", seen=seen)
    with pytest.raises(Invalid, match="email"):
        describe(alice, name="Other", email="nonsense")
    with pytest.raises(Forbidden):
        describe(alice, as_role("viewer", app), name="Other")
    assert Person.objects.get().name == "Ellie"


def test_choosing_another_key_applies_to_what_is_stored(run, app):
    MemoryFactory(tenant=app, metadata={"a": "Ana", "b": "Bea"})
    for key, name in (("a", "Ana"), ("b", "Bea"), ("", "")):
        run("tenant", "add", "acme", "--set", f"name_key={key}")
        assert Person.objects.get().name == name


@pytest.mark.parametrize(("typed", "left"), [("", []), ("Ellie", [("Ellie", "")])])
def test_only_what_staff_typed_outlives_a_persons_last_memory(alice, typed, left):
    describe(alice, name=typed)
    trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, alice.handle).memory.handle)
    assert [(person.name, person.email) for person in Person.objects.all()] == left
