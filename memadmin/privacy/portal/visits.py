"""Issues a person's link, turns it into a session, and ends that.

A session's token travels in its address, because a framed page may get no cookie. Where the browser does keep one, the
session needs that too, so that an address from its history opens nothing elsewhere.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from memadmin.agents.models import Key
from memadmin.core.access import THE_PERSON, Access, Confinement, Grant, Permission
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Forbidden, NotFound
from memadmin.core.secrets import hash_token
from memadmin.memories import confinement
from memadmin.people import directory, suppression
from memadmin.people.models import Person, Suppression, person_digest, person_digests
from memadmin.privacy.portal import tokens
from memadmin.privacy.portal.models import Visit
from memadmin.privacy.requests.subjects import expand_aliases
from memadmin.tenants import suspension, tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.tenants.portal_settings import PortalAct, split_list
from memadmin.trail import chains
from memadmin.trail.actions import Action

LINK_LIFETIME = timedelta(minutes=15)
IDLE_LIMIT = timedelta(minutes=30)
LONGEST_SESSION = timedelta(hours=12)
REPEATS_WITHIN = timedelta(minutes=1)  # A form that is sent again so soon, as by a double tap, gets the same answer.

_PERMISSIONS = frozenset({Permission.READ, Permission.WRITE, Permission.DELETE})


class VisitOver(NotFound):
    code = "visit_over"

    def __init__(self) -> None:
        super().__init__("This link has been used, or its session has ended.")


@dataclass(frozen=True, repr=False)
class Visitor:
    """The person in a session. Use it for one request only."""

    visit: Visit
    home: Tenant

    @property
    def access(self) -> Access:
        only_them = Confinement(self.visit.user_id, self.visit.app_id or None)
        return Access(THE_PERSON, (Grant(self.home.parts, _PERMISSIONS),), confinement=only_them)

    @cached_property
    def acts(self) -> list[str]:
        return split_list(self.home.policy("portal_acts"))

    def require(self, act: PortalAct) -> None:
        if act not in self.acts:
            raise Forbidden("The portal does not offer that here.", code="not_offered")

    def find_person(self) -> Person:
        """Return the person under their main id, or a draft if nothing is stored about them."""
        visit = self.visit
        digests = person_digests(visit.project_id, visit.app_id, visit.user_id)
        listed = Person.objects.filter(digest__in=digests).select_related("alias_of").first()
        return listed.main if listed else directory.draft_person(visit.project_id, visit.app_id, visit.user_id)

    def list_ids(self) -> list[Person]:
        """Return the person under each id and spelling that they have now."""
        return expand_aliases([self.find_person()])

    def list_digests(self) -> list[str]:
        return [person.digest for person in self.list_ids()]

    def record_event(self, action: Action) -> None:
        chains.append_event(self.home.chain, THE_PERSON, action, people=[self.visit.person])


def issue_link(access: Access, key: Key, user_id: str, *, app_id: str | None) -> tuple[str, datetime]:
    """Return a link to a person's own page, and when it expires. It lists nobody who is not listed yet."""
    tenant = key.agent.tenant
    app_id = tenant.app_id or app_id
    for permission in sorted(_PERMISSIONS):  # Or a key could open the link itself, and do more than it may.
        access.require(permission, tenant.parts)
    confinement.require_own_ids(access, user_id=user_id, app_id=app_id)
    project = tenant.project
    with locked(tenant.get_app_lock_path(app_id)):
        suspension.require_writable(access, (tenant, app_id))
        suppression.require_not_erasing(person_digests(project.pk, app_id, user_id))
        home = AccessibleTenants(access, Permission.READ).home(project.pk, app_id)
        token = tokens.make_secret_token(home)
        visit = Visit.objects.create(
            digest=hash_token(token),
            key_id=key.pk,
            project_id=project.pk,
            app_id=app_id or "",
            user_id=user_id,
            person=person_digest(project.pk, app_id, user_id),
            expires_at=timezone.now() + LINK_LIFETIME,
        )
        chains.append_event(home.chain, access.actor, Action.PORTAL_LINK_ISSUED, people=[visit.person])
    return hosts.get_tenant_url(home) + reverse("portal:portal_link", args=[token]), visit.expires_at


def find_link(home: Tenant, token: str) -> Visitor:
    return _find_visitor(home.pk, Q(digest=hash_token(token), opened_at=None))


def open_session(home: Tenant, token: str, *, cookie: str, nonce: str) -> str:
    """Spend a link, and return its session's token. `nonce` is from the page whose button was pressed."""
    session_token = tokens.derive_secret_token(home, token, nonce) if nonce else tokens.make_secret_token(home)
    try:
        _spend_link(home, token, session_token, cookie)
    except VisitOver:
        _find_visitor(home.pk, Q(digest=hash_token(session_token), opened_at__gt=timezone.now() - REPEATS_WITHIN))
    return session_token


def resume_session(home: Tenant, token: str, *, cookie: str) -> Visitor:
    """Return the person in a session, and start its idle time anew."""
    now = timezone.now()
    visitor = _find_visitor(home.pk, Q(digest=hash_token(token), opened_at__gt=now - LONGEST_SESSION))
    if visitor.visit.browser and not constant_time_compare(visitor.visit.browser, hash_token(cookie)):
        raise VisitOver
    Visit.objects.filter(pk=visitor.visit.pk).update(expires_at=now + IDLE_LIMIT)
    return visitor


@contextmanager
def lock_visitor(visitor: Visitor, *, whole_tenant: bool = False) -> Iterator[Visitor]:
    """Run a block in a transaction in which the session cannot end, and yield the visitor as they then are."""
    home = visitor.home
    with locked(home.lock_path if whole_tenant else home.get_app_lock_path(visitor.visit.app_id)):
        yield _find_visitor(home.pk, Q(pk=visitor.visit.pk))


def close_session(visitor: Visitor) -> None:
    with lock_visitor(visitor):
        Visit.objects.filter(pk=visitor.visit.pk).delete()
        visitor.record_event(Action.PORTAL_CLOSED)


def prune_visits() -> None:
    delete_unlocked(Visit.objects.filter(expires_at__lte=timezone.now()))


def _spend_link(home: Tenant, token: str, session_token: str, cookie: str) -> None:
    with locked(home.get_app_lock_path(find_link(home, token).visit.app_id)):
        visitor = find_link(home, token)
        now = timezone.now()
        Visit.objects.filter(pk=visitor.visit.pk).update(
            digest=hash_token(session_token),
            opened_at=now,
            expires_at=now + IDLE_LIMIT,
            browser=hash_token(cookie) if cookie else "",
        )
        visitor.record_event(Action.PORTAL_OPENED)


def _find_visitor(home_id: int, condition: Q) -> Visitor:
    visit = Visit.objects.filter(condition, expires_at__gt=timezone.now()).select_related("key").first()
    home = Tenant.objects.get(pk=home_id)
    if not visit or not visit.key.live or home.is_inactive:
        raise VisitOver
    visitor = Visitor(visit, home)
    erased_since = Suppression.objects.filter(digest__in=visitor.list_digests(), erased_at__gte=visit.created_at)
    # Their `app_id` may have become an app since, with a brand, rules and a suspension of its own.
    has_moved = visit.app_id and not home.app_id and Tenant.objects.filter(path=f"{home.path}/{visit.app_id}").exists()
    if has_moved or erased_since.exists():
        raise VisitOver
    return visitor


def _end_visits(tenant: Tenant) -> None:
    """End a suspended tenant's visits, so that resuming it brings none back."""
    visits = (
        Visit.objects.filter(project=tenant.project) if tenant.parent else Visit.objects.filter(project__parent=tenant)
    )
    (visits.filter(app_id=tenant.app_id) if tenant.app_id else visits).delete()


tree.SUSPENSION_HOOKS.append(_end_visits)
