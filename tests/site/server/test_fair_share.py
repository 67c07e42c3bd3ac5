import pytest

from memadmin.site.server import fair_share
from memadmin.site.server.fair_share import FairShare
from memadmin.site.server.web import THREADS

ORDINARY = 0.005
COSTLY = 0.3


class Server:
    """A `FairShare` with a clock that the test moves. A caller is named by its tenant's path."""

    def __init__(self):
        self.now = 0
        self.share = FairShare(THREADS, lambda: self.now)

    def serve(self, caller, *, cpu=ORDINARY, times=1):
        for _ in range(times):
            self.finish(self.share.enqueue(caller, 0), cpu=cpu)

    def send(self, caller, count, *, cost=0):
        return [self.share.enqueue(caller, cost) for _ in range(count)]

    def finish(self, turn, *, cpu=ORDINARY):
        assert turn.granted.is_set()
        self.share.release(turn, cpu=cpu, path=tuple(turn.caller.split("/")))


@pytest.fixture
def server():
    return Server()


def count_started(turns):
    return sum(turn.granted.is_set() for turn in turns)


def test_a_lone_tenant_runs_32_ordinary_calls_at_once_however_busy_it_is(server):
    server.serve("acme/bot", times=200)
    assert count_started(server.send("acme/bot", 32)) == 32


def test_eight_apps_that_mostly_wait_for_the_database_are_not_held_back(server):
    apps = [f"acme/bot/{number}" for number in range(8)]
    for app in apps:
        server.serve(app, times=20)
    assert [count_started(server.send(app, 4)) for app in apps] == [4] * 8


def test_costly_calls_run_one_at_a_time_from_the_first(server):
    assert count_started(server.send("acme/bot", 40, cost=COSTLY)) == 1
    assert count_started(server.send("zeta/bot", 8)) == 8


def test_a_cost_that_the_request_does_not_show_is_learned(server):
    server.serve("acme/bot", cpu=COSTLY, times=4)
    assert count_started(server.send("acme/bot", 40)) == 1


def test_a_flood_of_ordinary_calls_gives_way_only_while_others_are_active(server):
    server.serve("zeta/bot")
    server.serve("acme/bot", times=200)
    flood = server.send("acme/bot", 32)
    assert count_started(flood) == 1
    server.now += fair_share.ACTIVE_SECONDS
    server.finish(flood.pop(0))
    assert count_started(flood) == 31


@pytest.mark.parametrize(("cost", "expected"), [(COSTLY, 1), (ORDINARY, fair_share.BUSY_ORG_THREADS)])
def test_an_org_gains_nothing_by_spreading_a_flood_over_many_apps(server, cost, expected):
    apps = [f"acme/bot/{number}" for number in range(40)]
    for caller in ["zeta/bot", *apps]:
        server.serve(caller, times=5)
    assert sum(count_started(server.send(app, 1, cost=cost)) for app in apps) == expected
    assert count_started(server.send("zeta/bot", 4)) == 4


def test_a_burst_beside_another_tenant_starts_only_a_few_calls(server):
    server.serve("zeta/bot")
    server.serve("acme/bot")
    assert count_started(server.send("acme/bot", 32, cost=0.012)) == 4


def test_tenants_that_are_blocked_leave_threads_for_the_rest(server):
    callers = ["acme/bot/web", "acme/bot/ios", "beta/bot", "zeta/bot"]
    for caller in callers:
        server.serve(caller, cpu=0)
    assert [count_started(server.send(caller, 100)) for caller in callers] == [36, 12, 12, 6]


def test_the_keys_of_one_tenant_share_its_threads_in_turn(server):
    for key in "ab":
        server.share.release(server.share.enqueue(key, 0), cpu=0, path=("acme", "bot"))
    first, second, third = server.send("a", 3, cost=COSTLY)
    [other] = server.send("b", 1, cost=COSTLY)
    for turn in (first, second):
        assert not other.granted.is_set()
        server.share.release(turn, cpu=COSTLY, path=("acme", "bot"))
    assert (other.granted.is_set(), third.granted.is_set()) == (True, False)
