import pytest
from django.core.management import CommandError

from memadmin.agents.models import Key
from memadmin.trail.models import Event
from tests.agents.calling import refusals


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
        (["revoke", "mak_unknown"], "No key"),
    ],
)
def test_a_bad_command_names_its_fault_and_issues_nothing(run, app, args, says):
    with pytest.raises(CommandError, match=says):
        run("key", *args)
    assert not Key.objects.exists()
