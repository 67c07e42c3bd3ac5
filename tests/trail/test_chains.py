import hashlib
import json

import pytest
from django.db import connection

from memadmin.core import limits
from memadmin.core.access import SYSTEM, Actor
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.chains import ChainVerdict
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import GENESIS, Chain, Event
from tests.trail.database import hide_from_filters

CHAIN = "app:7"

pytestmark = pytest.mark.django_db


def append(chain=CHAIN, **details):
    facts = {"people": ["p1"], "memories": ["1.a"]} | details
    chains.append_event(chain, SYSTEM.actor, Action.MEMORY_VIEWED, **facts)
    return Event.objects.latest("pk")


def rehashed(event):
    """The hash as an outsider would work it out."""
    return hashlib.sha256(json.dumps(event.body(), sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def remove(**which):
    Event.objects.filter(**which).delete()


@pytest.fixture
def events():
    return [append(count=n) for n in range(5)]


def test_each_event_hashes_its_canonical_json_and_the_one_before(events):
    assert [event.hash for event in events] == [rehashed(event) for event in Event.objects.order_by("seq")]
    assert [event.prev for event in events] == [GENESIS, *(event.hash for event in events[:-1])]
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, 5)


def test_a_chain_longer_than_one_query_is_checked_to_its_end():
    for _ in range(limits.CHUNK + 1):
        append()
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, limits.CHUNK + 1)


def test_damage_to_one_chain_leaves_another_whole(events):
    append("app:8")
    remove(chain=CHAIN, seq=1)
    assert chains.verify_chain("app:8") == ChainVerdict("app:8", 1)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("actor", "staff:2"), ("action", "memory.added"), ("outcome", "failed"), ("version", 2)),
        *(("at", "2020-01-01 00:00:00"), ("at", "yesterday"), ("prev", GENESIS), ("hash", GENESIS)),
        *(("people", "[]"), ("people", "7"), ("memories", '["1.b"]')),
        *(("details", "{}"), ("details", '{"count": 1e999}'), ("details", '{"count": 99999999999999999999}')),
    ],
)
def test_a_change_to_any_column_is_found_at_its_event(events, column, value):
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE trail_event SET {column} = %s WHERE seq IN (3, 5)", [value])
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, 2, "was changed")


@pytest.mark.parametrize(
    ("seq", "verdict"),
    [
        (3, ChainVerdict(CHAIN, 3, "does not follow the event before it")),
        (5, ChainVerdict(CHAIN, 4, "is not the chain's recorded head")),
    ],
)
def test_a_change_with_a_fresh_hash_is_found(events, seq, verdict):
    event = events[seq - 1]
    event.actor = "staff:2"
    event.hash = rehashed(event)
    event.save()
    assert chains.verify_chain(CHAIN) == verdict


@pytest.mark.parametrize("seqs", [[1], [3], [5], [4, 5], [1, 2, 3, 4, 5]])
def test_removed_events_are_found(events, seqs):
    remove(seq__in=seqs)
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, seqs[0] - 1, "is missing")


def test_swapped_events_are_found(events):
    for old, new in ((2, 9), (3, 2), (9, 3)):
        Event.objects.filter(seq=old).update(seq=new)
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, 1, "was changed")


def test_events_past_the_head_are_found(events):
    Chain.objects.update(length=3, head=events[2].hash)
    assert chains.verify_chain(CHAIN) == ChainVerdict(CHAIN, 3, "lies past the chain's recorded head")


@pytest.mark.sql
def test_an_event_is_found_by_each_reference_and_not_by_one_that_is_alike():
    first, second = append(people=["a-12345678"], memories=["1.x"]), append(people=["b-12345678"], memories=[])

    def find(*refs):
        return list(Event.objects.filter(match_mentions(refs)).order_by("pk"))

    assert find("a-12345678") == find("1.x") == find("1.x", "a-12345678") == [first]
    assert find("b-12345678", "1.x") == [first, second]
    assert find() == find("12345678") == find("1.X") == find('"') == []


@pytest.mark.sqlite
def test_an_event_hidden_from_the_filters_is_found(events):
    hide_from_filters(events[1])
    verdict = chains.verify_chain(CHAIN)
    assert (verdict.whole, "hidden" in verdict.fault) == (1, True)


@pytest.mark.parametrize("which", ["app", "installation"])
def test_a_chain_removed_with_its_head_is_found(app, which):
    name = app.chain if which == "app" else chains.INSTALLATION
    remove(chain=name)
    Chain.objects.filter(name=name).delete()
    assert chains.verify_chain(name) == ChainVerdict(name, 0, "is missing")


def test_a_new_installations_empty_log_is_whole():
    assert chains.verify_chain(chains.INSTALLATION) == ChainVerdict(chains.INSTALLATION, 0)


@pytest.mark.parametrize("text", ["Lives in Austin", "alice@example.com", "東京", "x" * 81, "code\n"])
def test_personal_text_cannot_be_appended(text):
    for details in ({"note": text}, {"fields": [text]}, {"people": [text]}, {"memories": [text]}):
        with pytest.raises(ValueError, match="only codes"):
            append(**details)
    with pytest.raises(ValueError, match="only codes"):
        chains.append_event(CHAIN, Actor(text, ""), Action.MEMORY_VIEWED)
    assert not Event.objects.exists()
