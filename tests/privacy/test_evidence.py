import io
import json
import zipfile
from datetime import date

import pytest
import time_machine

from memadmin.audit.offline import verifier
from memadmin.core.errors import Conflict, Problem
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.trail.models import Chain, Event
from tests.factories import MemoryFactory
from tests.pages import url

EVER = {"since": "2020-01-01", "until": "2999-01-01"}


def pack(client, tenant, **period):
    response = client.post(url("evidence"), {"tenant": tenant.path, **EVER, **period})
    assert response.streaming
    return response.getvalue()


def unpacked(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows(files, name):
    return [json.loads(line) for line in files[name].splitlines()]


@pytest.fixture
def verify(tmp_path):
    def verify(data, checkpoint=None):
        (path := tmp_path / "pack.zip").write_bytes(data)
        return verifier.verify_file(path, checkpoint)

    return verify


@pytest.mark.django_db(transaction=True)
def test_a_pack_holds_a_tenants_evidence_and_nothing_personal(run, sign_in, app, other_app, verify):
    for tenant in (app, other_app):
        for user_id in ("alice-77", "bob-88"):
            MemoryFactory(tenant=tenant, user_id=user_id, memory="Keeps a quokka")
        run("hold", "add", tenant.path, "--user", "bob-88", "--reference", "CASE-1", "--allow-unknown")
        receipt = json.loads(run("erase", tenant.path, "--user", "alice-77", "--yes"))
        days = {"received_on": date(2025, 1, 1), "due_on": date(2025, 2, 1)}
        PrivacyRequest.objects.create(tenant=tenant, kind="access", law="gdpr", user_id="bob-88", note="quokka", **days)
        RetentionRun.objects.create(rule=RetentionRule.objects.create(tenant=tenant, age_days=30), deleted=7)

    data = pack(sign_in("auditor", other_app), other_app)

    files = unpacked(data)
    assert json.loads(files[f"receipts/{receipt['id']}.json"]) == receipt
    assert [(row["due_on"], row["overdue"]) for row in rows(files, "requests.jsonl")] == [("2025-02-01", True)]
    assert [row["reference"] for row in rows(files, "holds.jsonl")] == ["CASE-1"]
    assert [(row["rule"]["age_days"], row["deleted"]) for row in rows(files, "retention-runs.jsonl")] == [(30, 7)]
    assert rows(files, "log.jsonl")[-1]["action"] == "evidence.exported"
    everything = b"".join(files.values()).decode()
    assert [word for word in ("quokka", "alice-77", "bob-88", app.path, app.chain) if word in everything] == []
    assert f"Events: {Event.objects.filter(chain=other_app.chain).count()}. Receipts: 1." in verify(data)


def test_a_period_is_a_part_of_each_chain_that_verifies_by_itself(run, sign_in, app, verify, tmp_path):
    for day in ("01-31T23:59:59", "02-01T00:00:00", "02-28T23:59:59", "03-01T00:00:00"):
        with time_machine.travel(f"2125-{day}Z", tick=False):
            MemoryFactory(tenant=app)
        if day.startswith("02-01"):
            with time_machine.travel("2125-02-02T00:00:00Z"):
                (earlier := tmp_path / "earlier.json").write_text(run("audit", "checkpoint", app.path))
    auditor = sign_in("auditor", app.org)

    files = unpacked(data := pack(auditor, app.org, since="2125-02-01", until="2125-02-28"))

    assert [event["seq"] for event in rows(files, "log.jsonl")] == [3, 4, 5]
    assert "1 of 1" in verify(data, earlier)
    (log := tmp_path / "log").write_bytes(files["log.jsonl"])
    (checkpoint := tmp_path / "checkpoint").write_bytes(files["checkpoint.json"])
    assert "is whole" in verifier.verify_file(log, checkpoint)
    log.write_bytes(files["log.jsonl"].partition(b"\n")[2])
    with pytest.raises(Conflict, match=r"event 3 .* is missing"):
        verifier.verify_file(log, checkpoint)
    assert "Events: 0." in verify(pack(auditor, app, until="2020-01-01"))


def test_a_log_that_was_cut_back_and_signed_again_fails_against_an_earlier_checkpoint(
    run, sign_in, app, verify, tmp_path
):
    auditor, first = sign_in("auditor", app), Event.objects.get(chain=app.chain, seq=1)
    for _ in range(3):
        (earlier := tmp_path / "earlier.json").write_text(run("audit", "checkpoint", app.path))
    Event.objects.filter(chain=app.chain, seq__gt=1).delete()
    Chain.objects.filter(name=app.chain).update(length=1, head=first.hash)
    data = pack(auditor, app)
    assert "is whole" in verify(data)
    with pytest.raises(Conflict, match=f"event 3 of chain {app.chain} is missing"):
        verify(data, earlier)


def test_a_changed_missing_or_added_file_is_named(sign_in, app, verify):
    data = pack(sign_in("auditor", app), app)
    files = unpacked(data)
    for name in (*files, "extra.txt"):
        without = {other: content for other, content in files.items() if other != name}
        for tampered in (without | {name: files.get(name, b"") + b"x"}, without):
            if tampered == files:
                continue
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for each in tampered.items():
                    archive.writestr(*each)
            with pytest.raises(Problem, match=name.partition(".")[0]):
                verify(buffer.getvalue())
    with pytest.raises(Problem, match="cut off"):
        verify(data[:-30])


def test_a_backward_period_and_anothers_tenant_are_refused_on_the_form(sign_in, app, other_app):
    auditor = sign_in("auditor", app)
    for sent, field in [({"tenant": app.path, "until": "2019-01-01"}, "until"), ({"tenant": other_app.path}, "tenant")]:
        assert list(auditor.post(url("evidence"), EVER | sent).context["form"].errors) == [field]
    assert not Event.objects.filter(action="evidence.exported").exists()
