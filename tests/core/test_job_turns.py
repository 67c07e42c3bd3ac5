import pytest

from memadmin.core.job_turns import OVERDUE_SECONDS, Rota, RunningTurn


def fill(waiting, running=(), seconds=0):
    """Return who gets the free threads of four, while these owners' turns have lasted this long."""
    rota, turns, chosen = Rota(4), [RunningTurn(owner, seconds) for owner in running], []
    while (owner := rota.choose(waiting, turns)) is not None:
        chosen.append(owner)
        turns.append(RunningTurn(owner, 0))
    return chosen


@pytest.mark.parametrize("waiting", [["a/p/x"], [f"a/p/{n}" for n in range(9)], [f"a/{n}" for n in range(9)], [""]])
def test_one_org_gets_all_threads_but_one(waiting):
    assert len(fill(waiting)) == 3


def test_the_last_thread_goes_to_another_org():
    assert fill(["a/p/x", "a/q", "b"], running=["a/p/x"] * 3) == ["b"]


@pytest.mark.parametrize("other", ["a/p/y", "a/p", "a/q/x", "b/p/x"])
def test_stuck_steps_do_not_keep_a_thread_from_an_owner_with_none(other):
    assert fill(["a/p/x", other], running=["a/p/x"] * 3 + ["c"], seconds=OVERDUE_SECONDS) == [other]


def test_an_org_whose_every_app_is_stuck_still_leaves_a_thread():
    stuck = [f"a/p/{n}" for n in range(7)]
    assert fill(["a/p/x", "b", "c"], running=stuck, seconds=OVERDUE_SECONDS) == ["b"]


def test_orgs_take_turns_and_so_do_the_apps_of_each():
    rota, waiting = Rota(4), ["a/p/x", "a/p/y", "a/p/z", "b"]
    assert [rota.choose(waiting, []) for _ in range(7)] == ["a/p/x", "b", "a/p/y", "b", "a/p/z", "b", "a/p/x"]


def test_a_tenant_with_new_work_goes_before_those_that_have_been_taking_turns():
    rota, busy = Rota(4), ["a", "b", "c"]
    assert [rota.choose([*busy, "d"], []) for _ in range(4)] == [*busy, "d"]
    assert rota.choose(busy, []) == "a"
    assert rota.choose([*busy, "d"], []) == "d"
