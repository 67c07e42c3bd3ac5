import csv
import io

from memadmin.audit.offline import verifier
from memadmin.core.access import COMMAND
from memadmin.people import directory
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import htmx, url


def saved(client, format, **query):
    return client.post(url("audit_export", **query), {"format": format}).getvalue().decode()


def test_the_csv_follows_the_filters_and_holds_no_formula_text_or_id(sign_in, app):
    Caller(app, "=1+1").add("Keeps a quokka", user_id="alice-77")
    text = saved(sign_in("privacy", app), "csv", action="memory.added")
    [row] = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert (row["tenant"], row["hash"]) == (app.path, Event.objects.get(action="memory.added").hash)
    assert row["actor_name"].startswith("'=1+1")
    assert "quokka" not in text
    assert "alice-77" not in text
    assert Event.objects.latest("pk").details == {"format": "csv"}


def test_a_bad_filter_is_refused_and_never_widens_the_csv(sign_in, app):
    assert sign_in("auditor", app).post(url("audit_export", since="soon"), {"format": "csv"}).status_code == 400


def test_the_downloaded_log_matches_the_downloaded_checkpoint(sign_in, app, tmp_path):
    auditor = sign_in("auditor", app)
    for format in ("checkpoint", "jsonl"):
        (tmp_path / format).write_text(saved(auditor, format))
    assert "is whole" in verifier.verify_file(tmp_path / "jsonl", tmp_path / "checkpoint")


def test_who_saw_a_person_shows_an_auditor_readers_but_not_the_person(sign_in, support, app):
    memory = MemoryFactory(tenant=app, memory="Likes tea", user_id="alice-77")
    directory.save_details(COMMAND, digest := directory.get_subject_digest(memory), name="Ana Wombat", email="")
    support.get(url("memory", memory.handle))
    Caller(app, "concierge").found("tea", {"user_id": "alice-77"})
    auditor = sign_in("auditor", app)
    for text in ("alice-77", digest):
        page = auditor.get(url("audit_readers", person=text)).text
        assert [word in page for word in (support.staff.email, "concierge", "Wombat")] == [True, True, False]
    assert "No read is recorded" in auditor.get(url("audit_readers", person="Ana Wombat")).text
    assert url("audit_readers", person=digest) in sign_in("privacy", app).get(url("person", digest)).text


def test_a_partner_finds_no_trace_of_another_tenant(sign_in, support, app):
    others = [TenantFactory(path=path) for path in ("acme/bot/zebra", "zebra/bot/web")]
    for tenant in others:
        api = Caller(tenant, "zebra-agent")
        api.add("Likes tea", user_id="alice")
        api.found("tea", {"user_id": "alice"})
        sign_in("admin", tenant, email="zebra@example.com").get(url("memories"))
    MemoryFactory(tenant=app)
    support.get(url("memories"))
    partner = sign_in("admin", app)
    partner.post(url("audit_chains"))
    page = partner.get(url("audit"))
    seen = [
        page.text,
        *(
            partner.get(url("audit", open=each.address), headers=htmx("detail")).text
            for each in page.context["entries"]
        ),
        *(partner.get(url(route, person="alice")).text for route in ("audit_readers", "audit_chains", "evidence")),
        *(saved(partner, format) for format in ("csv", "jsonl", "checkpoint")),
    ]
    traces = ["zebra", *(tenant.chain for tenant in (*others, app.project, app.org))]
    assert [trace for trace in traces if trace in "".join(seen).lower()] == []
    offered = {ref for ref, _ in page.context["form"].fields["actor"].choices}
    assert offered == {"", "command", support.staff.actor.ref}
    assert partner.get(url("audit", after=f"{others[0].chain}.1")).status_code == 400
