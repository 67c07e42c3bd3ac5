import io
import json

import pytest
from django.db.models import F

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.memories.transfer import imports
from memadmin.memories.transfer.formats import ImportFile
from memadmin.memories.write import redaction, trash
from memadmin.people import aliases
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import LIFETIME, AccessExport, export_storage
from memadmin.privacy.erasure import jobs
from memadmin.trail.models import Event
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.pages import person_url, url
from tests.privacy.requests.steps import act, exported, started


def download(client, request, format="json"):
    response = client.get(url("access_export", request.pk, format))
    return response.getvalue().decode() if response.status_code == 200 else None


def test_it_holds_all_that_is_theirs_with_sources_and_readers(officer, support, app, other_app, alice):
    MemoryFactory(tenant=app, user_id="tg:2", memory="Likes <b>tea</b>", expiration_date="2020-01-01")
    aliases.link_alias(COMMAND, get_subject_digest(alice), "tg:2")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="Had a wombat").handle)
    MemoryFactory(tenant=app, user_id="bob", memory="Not hers")
    MemoryFactory(tenant=other_app, memory="Not hers")
    support.get(person_url(alice))

    request = exported(app)

    text, page = download(officer, request), download(officer, request, "html")
    document = json.loads(text)
    assert {row["memory"] for row in document["memories"]} == {"Keeps a quokka", "Likes <b>tea</b>"}
    assert {row["origin"]["by"] for row in document["memories"]} == {"Command line"}
    assert support.staff.email in [read["who"] for read in document["readers"]]
    for each in (text, page):
        assert all(words in each for words in ("Had a wombat", "tg:2", support.staff.email))
        assert "Not hers" not in each
    assert "Likes &lt;b&gt;tea" in page
    assert Event.objects.filter(action="person.downloaded").count() == 2
    assert download(officer, request, "csv") is None


def test_a_long_one_is_written_in_steps_and_is_whole(officer, app):
    texts = [f'Fact "{number}" é' for number in range(limits.CHUNK + 1)]
    file = "".join(json.dumps({"memory": text, "user_id": "alice"}) + "\n" for text in texts).encode()
    imports.store_rows(COMMAND, app, imports.read_rows(app, ImportFile("facts.jsonl", lambda: io.BytesIO(file))))

    request = exported(app)

    document, page = json.loads(download(officer, request)), download(officer, request, "html")
    assert sorted(row["memory"] for row in document["memories"]) == sorted(texts)
    kept = {each["what"]: len(each["rows"]) for each in document["other_data"]}
    assert (kept["Revisions and notes"], kept["Feedback"]) == (len(texts), 0)
    assert page.count("<article>") == len(texts) + sum(kept.values())
    assert f"What is remembered ({len(texts)})" in page


def test_it_expires_and_can_be_made_again(officer, app, alice, exports_folder):
    request = exported(app)
    AccessExport.objects.update(created_at=F("created_at") - LIFETIME)
    (exports_folder / "left-by-a-restore.json").touch()
    assert download(officer, request) is None
    exports.delete_expired()
    assert list(exports_folder.iterdir()) == []

    act(officer, request, "export")
    request.exports.get().run()
    exports.delete_expired()

    assert "quokka" in download(officer, request)
    assert act(officer, request, "close") is None


def test_erasure_reaches_it_and_spares_others(erase, officer, app, alice, exports_folder):
    MemoryFactory(tenant=app, user_id="bob")
    hers, his = exported(app), exported(app, "bob")
    erase()
    assert [bool(download(officer, each)) for each in (hers, his)] == [False, True]
    assert len(list(exports_folder.iterdir())) == 2


def test_one_that_is_being_made_during_an_erasure_writes_nothing(erase, app, alice, exports_folder):
    steps = started(app, "access").exports.get().steps()
    next(steps)
    erase()
    list(steps)
    assert list(exports_folder.iterdir()) == []


def test_redacting_a_memory_deletes_the_export_that_holds_it(app, alice, exports_folder):
    exported(app)
    redaction.redact_memory(COMMAND, alice.handle, ["quokka"])
    assert list(exports_folder.iterdir()) == []


def test_a_store_that_cannot_be_read_fails_it(officer, app, connect, platform):
    connect(app.project, platform)
    MemoryFactory(tenant=app, memory="Keeps a quokka")
    request = exported(app)
    assert "quokka" in download(officer, request)

    platform.key = "changed"
    act(officer, request, "export")
    request.exports.get().run()

    assert download(officer, request) is None
    assert "The export failed" in officer.get(url("request", request.pk)).text
    assert "yet to be carried out" in act(officer, request, "close")


def test_an_export_is_not_handed_out_once_an_erasure_is_ordered(app, alice):
    request = exported(app)
    jobs.erase_people(COMMAND, app, [Person.objects.get()])
    with pytest.raises(Conflict, match="being erased"):
        exports.open_file(COMMAND, request.pk, "json")


def test_an_export_writes_no_file_once_an_erasure_is_ordered(app, alice, exports_folder):
    export = started(app, "access").exports.get()
    jobs.erase_people(COMMAND, app, [Person.objects.get()])
    export.run()
    export.refresh_from_db()
    assert (export.state, list(exports_folder.iterdir())) == (export.State.FAILED, [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("rival", ["erasure", "redaction"])
def test_storing_an_export_holds_up_no_act_that_rules_it_out(app, alice, exports_folder, rival):
    export = started(app, "access").exports.get()
    rivals = {
        "erasure": lambda: jobs.erase_people(COMMAND, app, [Person.objects.get()]),
        "redaction": lambda: redaction.redact_memory(COMMAND, alice.handle, ["quokka"]),
    }
    with barrier(export_storage(), "save", rivals[rival]):
        export.run()
    assert list(exports_folder.iterdir()) == []
    assert not Event.objects.filter(action="person.exported").exists()
