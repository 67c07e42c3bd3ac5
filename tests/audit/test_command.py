import hashlib
import json

import pytest
import rfc8785
from django.core.management import CommandError

from memadmin.trail.models import Chain, Event
from tests.factories import MemoryFactory
from tests.trail.database import hide_from_filters


@pytest.fixture
def chain(app, other_project):
    for tenant in (app, app, app, other_project):
        MemoryFactory(tenant=tenant, memory=f"Keeps quokka {Event.objects.count()}")
    return Event.objects.filter(chain=app.chain)


def remove(events):
    events.delete()


def hide(events):
    for event in events:
        hide_from_filters(event)


def test_an_empty_installation_verifies_and_exports(run):
    assert "is whole" in run("audit", "verify")
    assert json.loads(run("audit", "export").splitlines()[-1])["action"] == "audit.exported"


def test_a_whole_log_verifies_and_that_is_an_event(run, chain):
    assert f"Events: {Event.objects.count()}." in run("audit", "verify")
    assert Event.objects.latest("pk").action == "audit.verified"


@pytest.mark.parametrize(
    ("tamper", "named"),
    [
        (lambda chain: chain.filter(seq__gte=2).update(actor="staff:9"), "event 2 of .* was changed"),
        (lambda chain: remove(chain.filter(seq=3)), "event 3 of .* is missing"),
        (lambda chain: remove(chain.filter(seq=4)), "event 4 of .* is missing"),
        pytest.param(hide, "event 2 of .* is hidden", marks=pytest.mark.sqlite),
    ],
    ids=["changed", "removed", "cut short", "hidden"],
)
def test_tampering_is_named_and_left_as_found(run, chain, tamper, named):
    tamper(chain)
    before = Event.objects.count()
    with pytest.raises(CommandError, match=named) as failure:
        run("audit", "verify", "acme")
    assert "(acme/bot/web)" in str(failure.value)
    assert Event.objects.count() == before
    assert "is whole" in run("audit", "verify", "rival")


def test_a_chain_removed_whole_is_named(run, app, chain):
    remove(chain)
    Chain.objects.filter(name=app.chain).delete()
    with pytest.raises(CommandError, match=f"event 1 of chain {app.chain} .* is missing"):
        run("audit", "verify", "acme")


def test_an_outsider_can_verify_an_export_of_one_tenant(run, app, chain):
    output = run("audit", "export", "acme/bot")
    assert "quokka" not in output
    assert "alice" not in output
    heads = {}
    for event in map(json.loads, output.splitlines()):
        claimed = event.pop("hash")
        assert claimed == hashlib.sha256(rfc8785.dumps(event)).hexdigest()
        assert event["prev"] == heads.get(event["chain"], "0" * 64)
        heads[event["chain"]] = claimed
    assert heads == dict(Chain.objects.filter(name__in=[app.chain, app.project.chain]).values_list("name", "head"))


@pytest.mark.parametrize("verb", ["verify", "export"])
def test_an_unknown_tenant_is_named(run, verb):
    with pytest.raises(CommandError, match="no tenant “nobody”"):
        run("audit", verb, "nobody")
