import pytest

from memadmin.backends.local.store import LocalStore
from tests.barriers import elsewhere
from tests.memories.helpers import correct
from tests.privacy.retention.test_rules import aged, apply, left


@pytest.mark.django_db(transaction=True)
def test_a_memory_that_leaves_the_rules_category_after_it_was_listed_stays(app, monkeypatch):
    memory, walk = aged(app, "Is allergic to peanuts", 40, categories=["support"]), LocalStore.walk

    def walk_then_edit(backend, where, **options):
        for part in walk(backend, where, **options):
            if part:
                elsewhere(lambda: correct(memory, categories=["health"]))
            yield part

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "walk", walk_then_edit)
        run = apply(app, category="support", age_days=30)

    assert (run.state, run.deleted, left()) == ("done", 0, ["Is allergic to peanuts"])
