import json
import re

import pytest
from django.core.management import CommandError
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from memadmin.audit.offline import verifier
from memadmin.core import signatures
from memadmin.core.errors import Conflict, Problem
from memadmin.trail.models import Chain, Event
from tests.factories import MemoryFactory
from tests.live import Installation

shared_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)


class Files:
    def __init__(self, folder, run):
        self.log, self.checkpoint, self.run = folder / "log.jsonl", folder / "checkpoint.json", run
        self.export()
        self.checkpoint.write_text(run("audit", "checkpoint", "acme"))

    def export(self):
        self.log.write_text(self.run("audit", "export", "acme"))
        self.events = [json.loads(line) for line in self.log.read_text().splitlines()]

    def verify(self, events=None, **options):
        if events is not None:
            self.log.write_text("".join(json.dumps(event) + "\n" for event in events))
        return verifier.verify_file(self.log, self.checkpoint, **options)


@pytest.fixture
def files(tmp_path, run, app, other_app):
    for tenant in (app, app, app, other_app, other_app):
        MemoryFactory(tenant=tenant)
    return Files(tmp_path, run)


def rehashed(event):
    return event | {"hash": signatures.hash_document({name: value for name, value in event.items() if name != "hash"})}


def named(event):
    return rf"event {event['seq']} of chain {event['chain']} "


@pytest.mark.slow
def test_an_outsider_verifies_with_no_secrets_and_is_left_no_folder(files, tmp_path):
    outsider = Installation(tmp_path / "never", DATABASE_URL="not-a-database")
    said = outsider.run("audit", "verify", "--file", str(files.log), "--checkpoint", str(files.checkpoint))
    assert f"is whole. Events: {len(files.events)}. Chains: 4." in said
    assert signatures.get_fingerprint(signatures.get_public_key()) in said
    assert "not covered" not in said
    assert not outsider.data_dir.exists()


def test_later_events_pass_and_are_reported(files, run, app):
    MemoryFactory(tenant=app)
    files.export()
    assert "not covered by it: 3." in run("audit", "verify", "--file", files.log, "--checkpoint", files.checkpoint)
    assert "not covered by it: 3." in run("audit", "verify", "acme", "--checkpoint", files.checkpoint)


def test_a_log_alone_says_what_it_cannot_show(files):
    assert "cut off" in verifier.verify_file(files.log)


@shared_fixtures
@given(data=st.data())
def test_any_tampering_is_caught_and_the_first_bad_event_is_named(files, data):
    events = list(files.events)
    place, other = (data.draw(st.integers(0, len(events) - 1)) for _ in range(2))
    first = events[place]
    match data.draw(st.sampled_from(["change", "add", "drop", "cut", "swap", "repeat", "drop its chain"])):
        case "change":
            name = data.draw(st.sampled_from(sorted(set(first) - {"chain", "seq"})))
            events[place] = first | {name: data.draw(st.none() | st.integers() | st.text() | st.floats())}
            assume(events[place] != first)
        case "add":
            events[place] = first | {"note": "approved"}
        case "drop":
            del events[place]
        case "cut":
            del events[place:]
        case "swap":
            assume(place < other)
            events[place], events[other] = events[other], first
        case "repeat":
            events.insert(place, first)
        case "drop its chain":
            events = [event for event in events if event["chain"] != first["chain"]]
            first = first | {"seq": 1}
    with pytest.raises(Conflict, match=named(first)):
        files.verify(events)


@shared_fixtures
@given(data=st.data())
def test_a_damaged_byte_is_refused_with_a_message(files, tmp_path, data):
    source = data.draw(st.sampled_from([files.log, files.checkpoint]))
    content = bytearray(source.read_bytes())
    place, byte = data.draw(st.integers(0, len(content) - 1)), data.draw(st.integers(0, 255))
    assume(chr(byte).lower() != chr(content[place]).lower() and not chr(content[place]).isspace())
    content[place] = byte
    (damaged := tmp_path / "damaged").write_bytes(content)
    with pytest.raises(Problem):
        verifier.verify_file(*(damaged if each == source else each for each in (files.log, files.checkpoint)))


def test_a_chain_rebuilt_with_sound_hashes_is_caught_by_the_checkpoint_alone(files, app):
    events, prev = [], "0" * 64
    for event in files.events:
        if event["chain"] == app.chain:
            event = rehashed(event | {"actor": "staff:9", "prev": prev})
            prev = event["hash"]
        events.append(event)
    with pytest.raises(Conflict, match=f"event 4 of chain {app.chain} .* not the one that was signed"):
        files.verify(events)
    assert "is whole" in verifier.verify_file(files.log)


def test_the_database_is_held_to_a_checkpoint(files, run, app):
    last = Event.objects.get(chain=app.chain, seq=4)
    last.delete()
    Chain.objects.filter(name=app.chain).update(length=3, head=last.prev)
    assert "is whole" in run("audit", "verify", "acme")
    with pytest.raises(CommandError, match=f"event 4 of chain {app.chain} .* is missing"):
        run("audit", "verify", "acme", "--checkpoint", files.checkpoint)


def test_a_name_given_twice_is_refused(files):
    files.log.write_text(files.log.read_text().replace('{"action"', '{"actor":"staff:9","action"', 1))
    with pytest.raises(Conflict, match="line 1 is not an event"):
        files.verify()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_files_that_were_saved_again_still_verify(files, encoding, ending):
    for path in (files.log, files.checkpoint):
        path.write_bytes((ending + path.read_text().strip().replace("\n", ending)).encode(encoding))
    assert "is whole" in files.verify()
    assert "signature holds" in verifier.verify_file(files.checkpoint)


def test_another_key_is_refused_when_a_fingerprint_is_given(files, run, settings):
    ours = signatures.get_fingerprint(signatures.get_public_key())
    assert "the key given" in files.verify(fingerprint=ours.upper())
    settings.SIGNING_SECRET = "a forger's"
    Files(files.log.parent, run)
    with pytest.raises(Conflict, match="another key"):
        files.verify(fingerprint=ours)


@pytest.mark.django_db(transaction=True)
def test_a_receipt_is_verified_and_a_changed_one_is_not(run, app, tmp_path):
    MemoryFactory(tenant=app)
    (receipt := tmp_path / "receipt.json").write_text(run("erase", app.path, "--user", "alice", "--yes"))
    said = run("audit", "verify", "--file", receipt)
    assert "receipt's signature holds" in said
    assert Event.objects.filter(details__sha256=re.search(r"records it: (\w+)", said)[1]).exists()
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"tenant": "rival"}))
    with pytest.raises(CommandError, match="has been changed"):
        run("audit", "verify", "--file", receipt)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no events"),
        (b"at,actor\n", "line 1 is not"),
        (b"PK\x03\x04", "ZIP"),
        (b'{"kind": "rec', "not valid JSON"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(Problem, match=message):
        verifier.verify_file(path)
