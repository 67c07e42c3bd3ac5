"""The periodic tasks work on what has changed, and pass over the tenants that did nothing."""

from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.audit import verification
from memadmin.audit.models import ChainCheck
from memadmin.backends.local.store import LocalStore
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.insights.review import scans
from memadmin.insights.surveys import schedule
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.trail.models import Chain, Event
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import url
from tests.worker import run_queued

pytestmark = pytest.mark.sql

TASKS = [scans.follow_changes, scans.start_due, schedule.start_due, TenantCounter.count_due, FigureCounter.count_due]


def catch_up(tasks):
    for task in tasks:
        while task():
            pass
    run_queued()


def later(**delay):
    return time_machine.travel(timezone.now() + timedelta(**delay))


def count_queries(task):
    with CaptureQueriesContext(connection) as queries:
        task()
    return len(queries)


def test_idle_tenants_cost_no_query(app, platform, connect):
    def count_idle_queries():
        for minutes in (0, 20):
            with later(minutes=minutes):
                catch_up([*TASKS, verification.verify_due_chains])
        with later(hours=1):
            counts = [count_queries(verification.verify_due_chains)]
        with later(days=2):
            return counts + [count_queries(task) for task in TASKS]

    few = count_idle_queries()
    for number in range(6):
        idle = TenantFactory(path=f"idle-{number}/bot/web")
        MemoryFactory(tenant=idle)
        if number % 2:
            connect(idle.project, platform)
    assert count_idle_queries() == few == [6, 1, 1, 2, 1, 1]


@pytest.mark.parametrize("counter", [TenantCounter, FigureCounter])
def test_only_a_project_that_changed_is_counted_again_and_not_at_once(app, other_project, counter):
    catch_up([counter.count_due])
    MemoryFactory(tenant=app)
    assert counter.count_due() == 0
    with later(minutes=2):
        assert [counter.count_due() for _ in range(2)] == [1, 0]
    assert counter.model.objects.latest("counted_at").project == app.project


def test_a_write_that_a_count_misses_brings_another(project, monkeypatch):
    count_local = TenantCounter.count_local

    def overtaken(counter):
        count = count_local(counter)
        MemoryFactory(tenant=project)
        return count

    with monkeypatch.context() as patch:
        patch.setattr(TenantCounter, "count_local", overtaken)
        TenantCounter.count_due()
    with later(minutes=2):
        TenantCounter.count_due()
    assert TenantCount.objects.get().total["memories"] == 1


def test_an_idle_projects_figures_follow_the_date(app, sign_in):
    MemoryFactory(tenant=app)
    catch_up([FigureCounter.count_due])
    for days, written in [(13, 1), (14, 0)]:
        with later(days=days):
            page = sign_in().get(url("overview")).context
        assert (page["written"].value, page["memories"].value) == (written, 1)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("counter", "method"), [(FigureCounter, "shares"), (TenantCounter, "groups")])
def test_a_count_reads_the_store_outside_any_transaction(app, monkeypatch, counter, method):
    in_transaction = []
    monkeypatch.setattr(LocalStore, method, lambda *args: in_transaction.append(connection.in_atomic_block) or [])
    counter.count_due()
    assert in_transaction == [False]


def test_idle_chains_are_checked_again_at_a_fixed_pace_until_a_change_is_found(app, other_project, monkeypatch):
    monkeypatch.setattr(verification, "REWINDS_A_MINUTE", 2)
    catch_up([verification.verify_due_chains])
    Event.objects.filter(chain=app.chain, seq=1).update(actor="staff:9")
    tomorrow = timezone.now() + timedelta(days=1)
    begun = []
    for minutes in (2, 4, 6):
        with later(days=1, minutes=minutes):
            catch_up([verification.verify_due_chains] * 2)
        begun.append(ChainCheck.objects.filter(begun_at__gt=tomorrow).count())
    assert begun == [2, 4, 6]
    assert ChainCheck.objects.exclude(fault="").get().chain == app.chain


@pytest.mark.parametrize("was_checked", [False, True])
def test_a_chain_that_was_removed_whole_is_found(app, was_checked):
    if was_checked:
        catch_up([verification.verify_due_chains])
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM trail_event WHERE chain_id = %s", [app.chain])
    Chain.objects.filter(name=app.chain).delete()
    catch_up([verification.verify_due_chains])
    assert ChainCheck.objects.exclude(fault="").get().chain == app.chain
