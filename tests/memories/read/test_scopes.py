import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import And, Field, Not, Or, all_of, any_of, equals, present
from memadmin.backends.memory import Memory
from memadmin.memories.read.scopes import keep_people_apart, list_owner_conditions

ALICE, BOB = equals(Field.USER_ID, "alice"), equals(Field.USER_ID, "bob")
ANYONE, BOT, TEA = present(Field.USER_ID), equals(Field.AGENT_ID, "bot"), equals(Field.CATEGORIES, "tea")
RUN, WEB = equals(Field.RUN_ID, "r1"), equals(Field.APP_ID, "web")
ALL = {"alice", "bob", "carol", None}


def reached(where):
    """Whose memories match, of those told to one agent. None is the agent's own."""
    now = timezone.now()
    shared = {"project_id": 1, "id": "m", "agent_id": "bot", "created_at": now, "updated_at": now}
    shared |= {"run_id": "r1", "app_id": "web"}
    return {user for user in ("alice", "bob", "carol", None) if matches(where, Memory(user_id=user, **shared))}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (any_of(BOB, BOT), {"bob", None}),
        (any_of(ALICE, BOB, BOT), {"alice", "bob", None}),
        (any_of(BOB, Not(TEA)), {"bob", None}),
        (any_of(BOB, Not(ALICE)), {"bob", None}),
        (Not(all_of(Not(BOB), Not(BOT))), {"bob", None}),
        (all_of(ANYONE, any_of(BOB, BOT)), {"bob"}),
        (any_of(BOB, ANYONE), {"alice", "bob", "carol"}),
        (BOT, {None}),
        (all_of(BOT, Not(BOB)), {None}),
        (all_of(BOT, BOB), {"bob"}),
        (all_of(BOT, ANYONE), {"alice", "bob", "carol"}),
        (any_of(BOT, ANYONE), ALL),
        (all_of(BOT, WEB), {None}),
        (Not(any_of(Not(BOT), Not(WEB))), {None}),
        (any_of(BOT, equals(Field.RUN_ID, "r2")), {None}),
        (any_of(BOT, all_of(WEB, Not(ANYONE))), {None}),
        (any_of(*map(present, (Field.AGENT_ID, Field.RUN_ID, Field.APP_ID))), {None}),
        (all_of(BOT, RUN), ALL),
        (any_of(BOT, RUN), ALL),
        (WEB, ALL),
        (all_of(WEB, Not(equals(Field.AGENT_ID, "other"))), ALL),
    ],
)
def test_a_filter_reaches_only_the_people_it_asks_for_and_what_is_nobodys(where, expected):
    assert reached(keep_people_apart(where)) == expected


def filters_of(*conditions):
    return st.recursive(
        st.sampled_from(conditions),
        lambda inner: (
            st.builds(Not, inner) | st.builds(And, st.tuples(inner, inner)) | st.builds(Or, st.tuples(inner, inner))
        ),
    )


@given(filters_of(BOT, TEA, WEB, present(Field.AGENT_ID), present(Field.RUN_ID)))
def test_no_condition_beside_an_agent_reaches_a_person_unless_it_names_them_or_their_run(other):
    where = all_of(BOT, other)
    assert reached(keep_people_apart(where)) == reached(where) & {None}


@given(filters_of(ALICE, BOB, BOT, TEA))
def test_nothing_beside_a_named_person_reaches_an_unnamed_one(other):
    where = any_of(BOB, other)
    assert {"bob"} <= reached(keep_people_apart(where)) <= reached(where) - {"carol"}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (all_of(BOB, TEA, any_of(BOT, ANYONE)), [BOB, BOT, ANYONE]),
        (Not(Not(BOB)), [BOB]),
        (Not(any_of(BOB, BOT)), []),
        (TEA, []),
        (all_of(), []),
    ],
)
def test_only_an_owner_that_is_asked_for_counts_as_a_scope(where, expected):
    assert list_owner_conditions(where) == expected
