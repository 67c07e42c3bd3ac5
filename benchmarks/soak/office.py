"""Staff, who act on the people that agents share and on their tenants, each at a moment of their own."""

import random
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import httpx
from django.conf import settings
from django.db import connection
from django.test import Client

from benchmarks.soak.load import Clients, make_text
from benchmarks.soak.sharing import PEOPLE, Caller
from memadmin.core.errors import Conflict, Forbidden, Invalid, NotFound
from memadmin.insights.review import decisions
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Trashed
from memadmin.memories.read import search
from memadmin.memories.write import bulk, trash
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs, rewrites
from memadmin.site.tenant_admin import deletion
from memadmin.tenants import tree
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import get_access

PASSING_APP = "pop-up"  # It is registered and deleted by turns, while projects' keys go on naming it.
PAGES = ("memories", "people", "trash", "review", "traces", "audit", "audit/readers", "tenants", "overview", "agents")
REFUSALS = (Conflict, Forbidden, Invalid, NotFound)


class Office(Clients):
    """Lists go through the servers, and all other acts through the services. Another act may make one be refused."""

    def __init__(self, urls: Sequence[str], callers: Sequence[Caller], suspendable: Tenant) -> None:
        super().__init__()
        self.urls, self.callers, self.suspendable = urls, callers, suspendable
        self.staff = Staff.objects.get()
        self.access = get_access(self.staff)
        self.done: Counter[str] = Counter()
        self.faults: list[str] = []
        self.acts: list[Callable[[Caller], object]] = [
            self.open_list,
            self.link_or_unlink,
            self.hold,
            self.act_in_bulk,
            self.empty_trash,
            self.decide,
            self.erase,
            self.rewrite_files,
            self.configure,
            self.suspend,
            self.create_or_delete_app,
        ]
        browser = Client()
        browser.force_login(self.staff)
        self.cookies = {settings.SESSION_COOKIE_NAME: browser.session.session_key}

    def _work(self, stop: threading.Event) -> None:
        with closing(connection):
            while not stop.wait(0.1):
                [act] = random.choices(self.acts, weights=[4, 4, 2, 3, 3, 5, 2, 1, 2, 1, 1])
                try:
                    with suppress(*REFUSALS):
                        act(random.choice(self.callers))
                        self.done[act.__name__] += 1
                except Exception as error:
                    if getattr(error, "code", "") != "erasing":  # That one is a refusal too, though it says to retry.
                        self.faults.append(traceback.format_exc())

    def open_list(self, caller: Caller) -> None:
        """Open a page of every tenant's rows, whose events go on many chains."""
        address = f"{random.choice(self.urls)}/{random.choice(PAGES)}/"
        httpx.get(address, cookies=self.cookies, timeout=120, trust_env=False, verify=False).raise_for_status()

    def link_or_unlink(self, caller: Caller) -> None:
        person = _pick_person(caller)
        if person.alias_of:
            aliases.unlink_alias(self.access, person.alias_of.digest, person.digest)
        else:
            aliases.link_alias(self.access, person.digest, random.choice(PEOPLE))

    def hold(self, caller: Caller) -> None:
        if random.random() < 0.5:
            hold = legal_holds.place_on_person(self.access, _pick_person(caller).digest, reference="CASE-1")
        else:
            hold = legal_holds.place_on_id(self.access, caller.tenant, random.choice(PEOPLE), reference="CASE-2")
        time.sleep(0.5)
        legal_holds.release_hold(self.access, hold.pk)

    def act_in_bulk(self, caller: Caller) -> None:
        """Tag or delete the memories of everyone with one id, in every org."""
        kind = random.choice(["tag", "delete"])
        batch = bulk.create_draft(self.access, self.staff, kind, search.SearchQuery(person=random.choice(PEOPLE)))
        bulk.start_batch(self.access, batch, tag=f"tag{batch.pk % 5}" if kind == "tag" else "")

    def empty_trash(self, caller: Caller) -> None:
        for row in Trashed.objects.filter(person__in=_list_digests(caller))[:3]:
            random.choice([trash.restore_memory, trash.purge_memory])(self.access, row.handle)

    def decide(self, caller: Caller) -> None:
        digests = [digest for other in self.callers for digest in _list_digests(other)]
        item = ReviewItem.objects.filter(person__in=digests, dismissed=False).order_by("?").first()
        match item.kind if item else None:
            case None:
                raise NotFound("There is nothing to review.")
            case ReviewItem.Kind.SENSITIVE:
                decisions.redact(self.access, item.pk)
            case ReviewItem.Kind.FEEDBACK:
                decisions.retract(self.access, item.pk)
            case ReviewItem.Kind.RELEARNED:
                random.choice([decisions.accept, decisions.dismiss])(self.access, item.pk)
            case _:
                decisions.keep_one(self.access, item.pk, newer=random.random() < 0.5, retract=random.random() < 0.3)

    def erase(self, caller: Caller) -> None:
        """Erase everyone with one id in an app, or in a project."""
        people = Person.objects.filter(project=caller.place.project_id, user_id=random.choice(PEOPLE))
        if caller.tenant.app_id:
            people = people.filter(app_id=caller.tenant.app_id)
        jobs.erase_people(self.access, caller.tenant, list(people))

    def rewrite_files(self, caller: Caller) -> None:
        rewrites.rewrite_now()

    def configure(self, caller: Caller) -> None:
        tenant = Tenant.objects.get(pk=random.choice(caller.tenant.lineage).pk)
        tree.configure(self.access, tenant, {"product_name": make_text()[:20], "trace_days": random.randint(7, 30)})

    def suspend(self, caller: Caller) -> None:
        project = Tenant.objects.get(pk=self.suspendable.pk)
        tree.suspend(self.access, project)
        time.sleep(0.5)
        tree.suspend(self.access, project, suspended=False)

    def create_or_delete_app(self, caller: Caller) -> None:
        project = caller.tenant.project
        app = Tenant.objects.filter(path=f"{project.path}/{PASSING_APP}").first()
        if app:
            deletion.start_deletion(self.access, app, typed=app.name)
        else:
            tree.create_tenant(self.access, project, name=PASSING_APP)


def _list_digests(caller: Caller) -> list[str]:
    return [caller.place.get_digest(user_id) for user_id in PEOPLE]


def _pick_person(caller: Caller) -> Person:
    person = Person.objects.filter(digest__in=_list_digests(caller)).select_related("alias_of").order_by("?").first()
    if not person:
        raise NotFound("Nobody is there just now.")
    return person
