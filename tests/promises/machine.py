"""Random acts by agents and staff, with the promises checked against a simple model after each one."""

import json
from contextlib import contextmanager
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from memadmin.agents.keys.lookup import find_key
from memadmin.agents.usage import activity
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.insights.review import queue, scans
from memadmin.insights.undo import rollbacks
from memadmin.memories.models import Trashed
from memadmin.memories.write import trash
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import Delivery, EventType
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Person, person_digest
from memadmin.privacy.erasure import jobs
from memadmin.privacy.requests import fulfilment, intake, plans
from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from memadmin.privacy.retention import rules, runs
from memadmin.site.tenant_admin import deletion
from memadmin.tenants import tree
from memadmin.tenants.permissions import get_access, get_tenant
from tests.api.caller import Caller, Manager, texts
from tests.factories import StaffFactory, TenantFactory
from tests.live import wait_for
from tests.memories.helpers import stored
from tests.pages import url
from tests.privacy.conftest import stored as every_table
from tests.promises.model import LIVE, TRASHED, Ask, Fact, Id, Model, Words
from tests.site.tenant_admin.steps import fresh, work_off
from tests.worker import send_webhooks

APPS = ("web", "kiosk")
NEXT_DOOR = "next-door"  # An app that the model leaves out. Each of its memories has this word.
IDS = [Id("web", "zoe"), Id("kiosk", "zoe"), Id("web", "pat"), Id("web", "tg:42"), Id("kiosk", "lena")]
PAGES = ("memories", "trash", "people", "review", "traces", "requests", "holds", "receipts", "audit")

anyone, any_app = st.sampled_from(IDS), st.sampled_from(APPS)
choice = st.integers(0, 59)  # Picks one of however many things there are by then.


def pick(things, number):
    return things[number % len(things)] if things else None


@contextmanager
def refused(expected, error=Conflict):
    """Require that the act is refused if, and only if, that is expected."""
    if expected:
        with pytest.raises(error):
            yield
    else:
        yield


def finish(job):
    """Run a job here, or wait for the worker that has taken it."""

    def has_ended():
        job.run()
        job.refresh_from_db()
        return job.state != job.State.RUNNING

    wait_for(has_ended, "a job")
    assert job.state == job.State.DONE, job.error


class Promises(RuleBasedStateMachine):
    """Acts in the `APPS` of a new project. A worker may be running beside it, and other tenants may be busy."""

    def __init__(self, project, fake=None, receiver=None):
        super().__init__()
        self.project, self.fake, self.receiver = project, fake, receiver
        self.model, self.checked_gone, self.keys = Model(), set(), {}
        self.in_project = COMMAND.within(project.parts)
        self.projects_key = self.make_caller(project)
        for app in APPS:
            self.open_app(app)
        self.staff, self.browser = StaffFactory(), Client()
        self.browser.force_login(self.staff)
        self.access = get_access(self.staff)
        for who in IDS:
            self.tell(who, passing=who.user_id == "pat")

    # What the rules share

    def make_caller(self, tenant, agent=None):
        return Caller(tenant, agent)

    def path(self, app):
        return f"{self.project.path}/{app}"

    def open_app(self, app):
        self.keys[app] = self.make_caller(tenant := TenantFactory(path=self.path(app)))
        if self.receiver:
            url = f"{self.receiver.url}/{app}"
            endpoints.create_endpoint(COMMAND, tenant, url=url, name="", event_types=EventType.values)

    def stored(self):
        return [memory for memory in stored(self.in_project) if memory.app_id != NEXT_DOOR]

    def trashed(self):
        return Trashed.objects.filter(project=self.project).exclude(app_id=NEXT_DOOR)

    def tenant(self, app):
        return get_tenant(COMMAND, self.path(app))

    def digest(self, who):
        return person_digest(self.project.pk, *who)

    def is_listed(self, who):
        return Person.objects.filter(digest=self.digest(who)).exists()

    def in_reach(self, state):
        return [fact for fact in self.model.facts if fact.state == state and fact.owner.app not in self.model.suspended]

    def handle(self, fact):
        if fact.state == TRASHED:
            return Trashed.objects.get(public_id=fact.id).handle
        return next(memory.handle for memory in self.stored() if memory.id == fact.id)

    def write(self, who, text, marks, *, passing=False, key=None, **more):
        fields = {"user_id": who.user_id, "agent_id": "desk", "infer": False, "categories": ["passing"] * passing}
        answer = (key or self.keys[who.app]).post("/v3/memories/add/", {"messages": text, **fields, **more})
        [result] = answer["results"]
        assert result["event"] == "ADD", "What nobody retracted was not stored."
        self.model.facts.append(fact := Fact(self.model.main(who), text, marks, result["id"], passing=passing))
        return fact

    def search(self, who, mark, **filters):
        message = {"user_id": who.user_id, "content": {"text": f"Keeps {mark}?", "args": {"filters": filters}}}
        self.model.words.append(Words(who, "query", mark))
        if not all(self.model.facts_of({erased}) for erased in self.model.erased & self.model.family(who)):
            self.model.stop_following(mark)  # Someone who was erased is traced again only after a new memory.
        return texts(self.keys[who.app].post("/agent/v1/actions/MEM0_SEARCH_MEMORIES", message)["data"]["response"])

    def purge_trash(self):
        trash.purge_due()

    def list_lost_marks(self, tables):
        return {mark for mark in self.model.kept if mark not in tables}

    def open_items(self, kind):
        while scans.follow_changes():
            pass
        return [entry.loaded for entry in queue.get_page(self.in_project, kind=kind).entries]

    def fact_of(self, memory):
        return next(fact for fact in self.model.facts if fact.id == memory.id)

    def decide(self, case, decision, *, held):
        response = self.browser.post(url("decide", case.item.pk), {"decision": decision})
        assert held or response.status_code == 302, response.text

    # Agents

    @rule(who=anyone, passing=st.booleans())
    def tell(self, who, passing):
        mark = self.model.mark()
        if who.app not in self.model.suspended:
            self.write(who, f"Keeps {mark}", {mark}, passing=passing)
            return
        for key in (self.keys[who.app], self.projects_key):
            response = key.send("POST", "/v3/memories/add/", {"messages": mark, "user_id": "zoe", "app_id": who.app})
            assert response.status_code == 403, "A key wrote to a suspended app."

    @rule(number=choice)
    def tell_again_what_was_deleted(self, number):
        if fact := pick(self.in_reach(TRASHED), number):
            self.write(fact.owner, fact.text, set(fact.marks), run_id=f"run-{len(self.model.facts)}-{fact.id}")

    @rule(who=anyone)
    def give_a_card_number_twice(self, who):
        if who.app not in self.model.suspended:
            spaced, dotted = self.model.card()
            for run_id in ("r1", "r2"):
                self.write(who, f"Pays with the card {spaced}", {spaced}, run_id=run_id)
            self.search(who, dotted)

    @rule(who=anyone, filters=st.sampled_from([{}, {"agent_id": "desk"}, {"user_id": "*"}]))
    def ask(self, who, filters):
        if who.app in self.model.suspended:
            return
        served = self.search(who, self.model.mark(), **filters)
        asked_for = IDS if "user_id" in filters else () if filters else self.model.family(who)
        allowed = {fact.text for fact in self.model.facts_of(asked_for, LIVE) if fact.owner.app == who.app}
        assert allowed >= set(served), "A search served someone whom it did not ask for."

    @rule(number=choice, withdraw=st.booleans())
    def give_feedback(self, number, withdraw):
        if not (fact := pick(self.in_reach(LIVE), number)):
            return
        protected = fact.feedback and self.model.is_held(fact.owner)
        note = "" if withdraw or protected else self.model.mark()
        body = {"memory_id": fact.id, "feedback": "POSITIVE" if note else None, "feedback_reason": note}
        self.keys[fact.owner.app].send("POST", "/v1/feedback/", body)
        fact.feedback = fact.feedback if protected else note

    @rule(who=anyone)
    def give_or_clear_an_address(self, who):
        if who.app in self.model.suspended:
            return
        who = self.model.main(who)
        old = [words for words in self.model.words if (words.owner, words.kind) == (who, "address")]
        new = None if old else Words(who, "address", self.model.mark())
        body = {"email": new and f"{new.mark}@example.com"}
        self.keys[who.app].send("PUT", f"/agent/v1/people/{who.user_id}", body)
        if new:
            self.model.words.append(new)
        elif not self.model.is_held(who):
            self.model.words.remove(*old)

    @rule(who=anyone, by_person=st.booleans())
    def delete_all(self, who, by_person):
        if who.app not in self.model.suspended:
            self.keys[who.app].delete(f"/v1/memories/?{f'user_id={who.user_id}' if by_person else 'agent_id=desk'}")
            for fact in self.model.facts_of(self.model.family(who) if by_person else ()):
                fact.state = TRASHED

    # Support

    @rule(number=choice)
    def delete(self, number):
        if fact := pick(self.in_reach(LIVE), number):
            with refused(self.model.is_held(fact.owner)):
                trash.delete_memory(self.access, self.handle(fact))
                fact.state = TRASHED

    @rule(number=choice)
    def restore(self, number):
        if fact := pick(self.in_reach(TRASHED), number):
            fact.id, fact.state = trash.restore_memory(self.access, self.handle(fact)).id, LIVE

    @rule(number=choice)
    def delete_for_good(self, number):
        if fact := pick(self.in_reach(TRASHED), number):
            with refused(self.model.is_held(fact.owner)):
                trash.purge_memory(self.access, self.handle(fact))
                self.model.facts.remove(fact)

    @rule(who=anyone, other=anyone)
    def link(self, who, other):
        who, other = self.model.main(who), self.model.main(other)
        if who.app == other.app and who != other and self.is_listed(who):
            aliases.link_alias(self.access, self.digest(who), other.user_id)
            self.model.linked_to[other] = who

    @precondition(lambda self: self.model.linked_to)
    @rule(number=choice)
    def unlink(self, number):
        alias = pick(list(self.model.linked_to), number)
        family = self.model.family(alias)
        with refused(self.model.is_held(alias)):
            aliases.unlink_alias(self.access, self.digest(self.model.main(alias)), self.digest(alias))
            del self.model.linked_to[alias]
            # A question or a request from while they were one person cannot be told to be either one's.
            for words in [words for words in self.model.words if words.owner in family and words.kind != "address"]:
                self.model.stop_following(words.mark)

    @rule(number=choice, decision=st.sampled_from(["newer", "older"]))
    def merge(self, number, decision):
        if not (case := pick(self.open_items("duplicate"), number)):
            return
        older, newer = map(self.fact_of, case.memories)
        assert self.model.main(older.owner) == self.model.main(newer.owner), "Review pairs two people's memories."
        self.decide(case, decision, held=(held := self.model.is_held(older.owner)))
        if not held:
            (older if decision == "newer" else newer).state = TRASHED

    @rule(number=choice)
    def redact(self, number):
        if not (case := pick(self.open_items("sensitive"), number)):
            return
        found = self.fact_of(case.memories[0])
        self.decide(case, "redact", held=(held := self.model.is_held(found.owner)))
        if held:
            return
        [card], family = found.marks, self.model.family(found.owner)
        for fact in self.model.facts_of(family):
            if card in fact.marks:
                fact.text, fact.marks = fact.text.replace(card, "[redacted]"), set()
        self.model.words = [words for words in self.model.words if words.mark != card.replace(" ", ".")]

    @rule(number=choice)
    def undo_a_bad_run(self, number):
        if not (fact := pick(self.in_reach(LIVE), number)):
            return
        since, mark = timezone.now(), self.model.mark()
        rogue = self.make_caller(self.tenant(fact.owner.app), agent="rogue")
        rogue.delete(f"/v1/memories/{fact.id}/")
        added = self.write(fact.owner, f"Keeps {mark}", {mark}, key=rogue)
        keys, before = [find_key(rogue.key)], timezone.now() + timedelta(minutes=1)
        rollback = rollbacks.draft_rollback(self.access, self.staff, keys=keys, since=since, before=before)
        finish(rollback)
        rollbacks.confirm_rollback(self.access, rollback)
        finish(rollback)
        added.state = LIVE if self.model.is_held(fact.owner) else TRASHED
        fact.id = self.keys[fact.owner.app].get(f"/v1/memories/{fact.id}/")["id"]  # Mem0 gives it a new one.

    # Privacy officers

    @rule(who=anyone)
    def place_a_hold(self, who):
        if self.is_listed(who):
            legal_holds.place_on_person(self.access, self.digest(who), reference="CASE-1")
            self.model.holds.add(self.model.main(who))

    @precondition(lambda self: self.model.holds)
    @rule(number=choice)
    def release_a_hold(self, number):
        who = pick(sorted(self.model.holds), number)
        legal_holds.release_hold(self.access, legal_holds.select_active_holds().get(digest=self.digest(who)).pk)
        self.model.holds.remove(who)

    @rule(who=anyone, by_address=st.booleans())
    def erase(self, who, by_address):
        family, out = self.model.family(who), StringIO()
        addresses = [words.mark for words in self.model.words if words.owner in family and words.kind == "address"]
        if not (self.model.facts_of(family) or addresses):
            return
        name = f"{addresses[0]}@example.com" if by_address and addresses else who.user_id
        with refused(self.model.is_held(who), CommandError):
            call_command("erase", self.path(who.app), "--user", name, "--yes", stdout=out, stderr=StringIO())
            assert json.loads(out.getvalue())["verified"]
            self.model.erase(family)

    @rule(who=anyone)
    def order_an_erasure_and_ask_before_its_job(self, who):
        if not self.is_listed(who) or self.model.is_held(who) or who.app in self.model.suspended:
            return
        family, key = self.model.family(who), self.keys[who.app]
        facts = self.model.facts_of(family, LIVE)
        erasure = jobs.erase_people(self.access, self.tenant(who.app), [Person.objects.get(digest=self.digest(who))])
        for member in sorted(family):
            assert self.search(member, self.model.mark()) == [], "A search served someone who is being erased."
        for fact in facts:
            key.get(f"/v1/memories/{fact.id}/", status=404)
        self.model.erase(family)
        self.a_projects_key_is_served_all_in_reach_and_no_more()
        shown = self.everything_shown()
        assert [mark for mark in self.model.gone if mark in shown] == [], "A page shows someone who is being erased."
        assert jobs.run_to_receipt(erasure).verified

    @rule(app=any_app)
    def erase_nobody(self, app):
        with pytest.raises(CommandError):
            call_command("erase", self.path(app), "--user", "Nobody", "--yes", stdout=StringIO(), stderr=StringIO())

    @rule(who=anyone, kind=st.sampled_from(["access", "erasure"]))
    def raise_a_request(self, who, kind):
        """It is raised for the whole project, where a namesake matches too, and staff choose who is meant."""
        if not self.is_listed(who):
            return
        note, main = self.model.mark(), self.model.main(who)
        fields = {"kind": kind, "law": "gdpr", "received_on": get_utc_today(), "note": note}
        request = intake.raise_request(self.access, self.project, who.user_id, **fields)
        intake.verify_identity(self.access, request.pk)
        plans.save_plan(self.access, request.pk, [self.digest(main)])
        self.model.words.append(Words(main, "note", note))
        self.model.asks.append(Ask(request.pk, kind, self.model.family(who)))

    @precondition(lambda self: self.model.asks)
    @rule(number=choice)
    def carry_out_a_request(self, number):
        """The officer accepts whatever the preview has ticked."""
        self.model.asks.remove(ask := pick(self.model.asks, number))
        page = self.browser.get(url("request_plan", ask.pk)).context
        offered = [match.person for match in page["matches"]] if page and "matches" in page else []
        ticked = [person for person in offered if person.pk and person.digest in page["ticked"]]
        families = [self.model.family(Id(person.app_id, person.user_id)) for person in ticked]
        assert all(family & ask.ids for family in families), "A request fell to a namesake."
        ids = set().union(*families)
        if not ticked or (ask.kind == "erasure" and any(map(self.model.is_held, ids))):
            intake.deny_request(self.access, ask.pk, reason="withdrawn")
            return
        plans.save_plan(self.access, ask.pk, [person.digest for person in ticked])
        request = PrivacyRequest.objects.get(pk=ask.pk)
        fulfilment.carry_out(self.access, ask.pk, seen=plans.compute_fingerprint(request), typed=request.confirmation)
        request.refresh_from_db()
        if ask.kind == "erasure":
            assert jobs.run_to_receipt(request.erasure).verified
            self.model.erase(ids)
            return
        finish(request.exports.get())
        export = self.browser.get(url("access_export", ask.pk, "json")).getvalue().decode()
        own = self.model.marks_of(ids)
        assert [mark for mark in self.model.kept - own if mark in export] == [], "An export holds another's words."
        assert all(fact.text in export for fact in self.model.facts_of(ids)), "An export lacks a memory."
        fulfilment.close_request(self.access, ask.pk)

    # Other systems

    @precondition(lambda self: self.receiver)
    @rule(again=st.booleans())
    def deliver_webhooks(self, again):
        self.receiver.requests.clear()
        if again:
            Delivery.objects.update(state="pending", due_at=timezone.now())
        send_webhooks()
        assert [mark for mark in self.model.gone if mark in self.receiver.everything()] == [], (
            "Destroyed text went out."
        )
        for app in APPS:
            sent = "".join(request.content.decode() for request in self.receiver.sent(path=app))
            foreign = self.model.marks_of({who for who in IDS if who.app != app})
            assert [mark for mark in foreign if mark in sent] == [], "A webhook got another app's text."
            assert not (sent and app in self.model.suspended), "A suspended app's events went out."

    @precondition(lambda self: self.receiver)
    @rule(who=anyone)
    def erase_with_a_token(self, who):
        if not self.model.facts_of(family := self.model.family(who)):
            return
        token = Manager("privacy", self.tenant(who.app))
        body = {"kind": "erasure", "user_id": who.user_id, "reference": token.key[:14], "identity_verified": True}
        raised = token.post("requests", body, 403 if who.app in self.model.suspended else 200)
        if who.app in self.model.suspended:
            return
        assert raised["state"] == ("held" if self.model.is_held(who) else "running")
        if raised["state"] == "held":
            intake.deny_request(self.access, raised["id"], reason="legal_duty")
        else:
            assert jobs.run_to_receipt(PrivacyRequest.objects.get(pk=raised["id"]).erasure).verified
            self.model.erase(family)

    @rule(who=anyone)
    def ask_with_a_confined_key(self, who):
        if self.receiver and self.is_listed(who) and who.app not in self.model.suspended:
            served = Caller(self.tenant(who.app), confined_to=who.user_id).listed(
                {"OR": [{"user_id": who.user_id}, {"run_id": "*"}]}
            )
            assert served == sorted(fact.text for fact in self.model.facts_of(self.model.family(who), LIVE))

    # Time, and operators

    @rule()
    def apply_retention(self):
        retention_rule = rules.add_rule(COMMAND, self.project, {"category": "passing"})
        finish(runs.start_run(self.access, retention_rule.pk))
        rules.remove_rule(COMMAND, retention_rule.pk)  # Or a worker would run it when the model does not expect it.
        for fact in self.model.facts:
            if fact.passing and not self.model.is_held(fact.owner):
                fact.state = TRASHED

    @rule()
    def let_the_trash_run_out(self):
        self.trashed().update(purge_at=timezone.now())
        self.model.facts = [fact for fact in self.model.facts if fact.state == LIVE or self.model.is_held(fact.owner)]
        self.purge_trash()

    @rule(app=any_app)
    def suspend_or_resume(self, app):
        """One at a time, so that most acts find an app to act in."""
        app = next(iter(self.model.suspended), app)
        self.model.suspended ^= {app}
        tree.suspend(self.access, self.tenant(app), suspended=app in self.model.suspended)

    @precondition(lambda self: not self.model.asks)
    @rule(app=any_app)
    def delete_an_app_and_reuse_its_slug(self, app):
        tenant, ids = self.tenant(app), {who for who in IDS if who.app == app}
        with refused(ids & self.model.holds):
            deletion.start_deletion(self.access, tenant, typed=tenant.name)
            assert work_off(tenant).verified
            wait_for(lambda: fresh(tenant).deleted_at, "the deletion to end")
            for words in [words for words in self.model.words if words.owner in ids and words.kind == "note"]:
                self.model.stop_following(words.mark)  # The request is the project's.
            self.model.erase(ids)
            self.model.suspended.discard(app)
            late = {"messages": self.model.mark(), "user_id": "zoe", "app_id": app, "infer": False}
            assert self.projects_key.send("POST", "/v3/memories/add/", late).status_code >= 400, (
                "A deleted app was written."
            )
            self.open_app(app)

    # The promises

    @invariant()
    def memories_are_as_the_model_says(self):
        def expected(state):
            return sorted((*fact.owner, fact.text) for fact in self.model.facts if fact.state == state)

        def found(memories):
            return sorted((memory.app_id, memory.user_id, memory.text) for memory in memories)

        assert found(self.stored()) == expected(LIVE)
        assert found(row.memory for row in self.trashed()) == expected(TRASHED)

    @invariant()
    def a_projects_key_is_served_all_in_reach_and_no_more(self):
        served = [text for text in self.projects_key.everything() if NEXT_DOOR not in text]
        assert served == sorted(fact.text for fact in self.in_reach(LIVE))

    @invariant()
    def each_id_is_the_person_that_the_model_says(self):
        people = Person.objects.filter(project=self.project)
        linked = people.exclude(alias_of=None).values_list("app_id", "user_id", "alias_of__user_id")
        assert sorted(linked) == sorted((*alias, self.model.main(alias).user_id) for alias in self.model.linked_to)

    @invariant()
    def what_is_kept_is_all_there_and_what_is_gone_is_nowhere(self):
        activity.flush()
        tables = every_table() + (json.dumps(self.fake.rows, default=str) if self.fake else "")
        lost = self.list_lost_marks(tables)
        assert lost & self.model.marks_of(set(filter(self.model.is_held, IDS))) == set(), "Held data was destroyed."
        assert lost == set(), "A bystander's data was destroyed."
        assert [mark for mark in self.model.gone if mark in tables] == [], "Destroyed text is still in a table."
        if self.model.gone != self.checked_gone:
            self.checked_gone, shown = self.model.gone, self.everything_shown()
            assert [mark for mark in self.model.gone if mark in shown] == [], (
                "Destroyed text is in a page or an export."
            )

    def everything_shown(self):
        answers = [self.browser.get(url(page)) for page in PAGES]
        answers.append(self.browser.post(url("export"), {"format": "jsonl"}))
        assert {answer.status_code for answer in answers} == {200}
        return b"".join(answer.getvalue() for answer in answers).decode()
