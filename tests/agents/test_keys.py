from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.agents.usage import activity
from memadmin.trail.models import Event
from tests.api.caller import refusals


def ping(client, key):
    return client.get("/v1/ping/", headers={"Authorization": f"Token {key}"})


def test_add_prints_only_a_key_that_works_and_is_not_stored(run, client, app):
    [key] = run("key", "add", "acme/bot/web", "--agent", "helper").split()
    assert ping(client, key).json()["app_id"] == "web"
    assert key.rpartition("_")[2] not in str(list(Key.objects.values()))


def test_settings_apply_to_all_of_an_agents_keys(run, app, other_project):
    first = run("key", "add", "acme/bot", "--agent", "helper").strip()
    run("key", "add", "acme/bot", "--agent", "helper", "--set", "read_only=true")
    run("key", "add", "rival/bot", "--agent", "helper")
    rows = [line.split("\t") for line in run("key", "list", "acme").splitlines()]
    assert [(row[1], row[2], row[4], row[5]) for row in rows] == [("acme/bot", "helper", "active", "read_only")] * 2
    assert first.startswith(f"{rows[0][0]}_")


def test_a_revoked_key_stops_at_once_and_others_go_on(run, client, app):
    key, other = (run("key", "add", "acme/bot", "--agent", "helper").strip() for _ in range(2))
    run("key", "revoke", key.rpartition("_")[0])
    run("key", "revoke", key)
    assert [ping(client, each).status_code for each in (key, key, other)] == [401, 401, 200]
    assert "revoked" in run("key", "list", "acme")
    assert (Event.objects.filter(action="key.revoked").count(), refusals()) == (1, ["revoked_key"])


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["add", "acme", "--agent", "helper"], "project"),
        (["add", "acme/none", "--agent", "helper"], "tenant"),
        (["add", "acme/bot", "--agent", " "], "blank"),
        (["add", "acme/bot", "--agent", "helper", "--set", "colour=red"], "colour"),
        (["add", "acme/bot", "--agent", "helper", "--set", "read_only=perhaps"], "read_only"),
        (["add", "acme/bot", "--agent", "helper", "--expires-in", "0"], "days"),
        (["add", "acme/bot", "--agent", "helper", "--rate-limit", "0"], "rate_limit"),
        (["rotate", "mak_unknown", "--overlap", "9999"], "overlap"),
        (["revoke", "mak_unknown"], "No key"),
    ],
)
def test_a_bad_command_names_its_fault_and_issues_nothing(run, app, args, says):
    with pytest.raises(CommandError, match=says):
        run("key", *args)
    assert not Key.objects.exists()


def listed(run):
    return [line.split("\t") for line in run("key", "list", "acme").splitlines()]


def test_a_key_stops_when_it_expires_and_its_last_use_is_listed(run, client, app):
    key = run("key", "add", "acme/bot", "--agent", "helper", "--expires-in", 30).strip()
    assert listed(run)[0][6][:10] == str((timezone.now() + timedelta(days=30)).date())
    assert (listed(run)[0][7], ping(client, key).status_code) == ("never", 200)
    activity.flush()
    Key.objects.update(expires_at=timezone.now())
    assert ping(client, key).json()["code"] == "expired_key"
    assert (listed(run)[0][4], listed(run)[0][7][:10]) == ("expired", str(timezone.now().date()))


def test_a_rotated_key_works_until_the_overlap_ends_and_hands_on_its_terms(run, client, app):
    old = run("key", "add", "acme/bot", "--agent", "helper", "--expires-in", 30, "--rate-limit", 9).strip()
    new = run("key", "rotate", old, "--overlap", 2).strip()
    assert [ping(client, key).status_code for key in (old, new)] == [200, 200]
    was, now = Key.objects.order_by("pk")
    assert was.expires_at - now.created_at == timedelta(hours=2)
    assert (now.expires_at - now.created_at, now.rate_limit) == (timedelta(days=30), 9)
    with pytest.raises(CommandError, match="already"):
        run("key", "rotate", old)

    newest = run("key", "rotate", new, "--overlap", 0).strip()
    assert "rotated" in ping(client, new).json()["detail"]
    assert ping(client, newest).status_code == 200
    assert Event.objects.filter(action="key.rotated").count() == 2


def test_an_overlap_never_lengthens_a_keys_life(run, app):
    old = run("key", "add", "acme/bot", "--agent", "helper", "--expires-in", 1).strip()
    expiry = Key.objects.get().expires_at
    run("key", "rotate", old, "--overlap", 100)
    assert Key.objects.earliest("pk").expires_at == expiry
