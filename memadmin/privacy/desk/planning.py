"""Chooses whom and what a request covers, and has a second person approve that where the org asks for it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from django.db import transaction
from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.secrets import decrypt, encrypt, keyed_hash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.privacy.desk import cases, intake
from memadmin.privacy.desk.models import ApprovalRule, Request
from memadmin.privacy.erasure import finding
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach
from memadmin.trail import chains
from memadmin.trail.actions import Action

State = Request.State
DELETE, REDACT = "delete", "redact"


@dataclass(frozen=True)
class Plan:
    people: list[str] = field(default_factory=list)  # The digests of the ticked matches, aliases included.
    delete: list[str] = field(default_factory=list)  # The handles of others' memories.
    redact: list[str] = field(default_factory=list)
    stop: bool = False


def terms(request: Request) -> list[str]:
    return json.loads(decrypt(request.sealed_terms)) if request.sealed_terms else []


def fingerprint(request: Request) -> str:
    return keyed_hash("plan", request.pk, json.dumps(request.plan, sort_keys=True), request.sealed_terms)


def candidates(access: Access, request: Request) -> list[Person]:
    """Whom it may be about. Once an erasure has taken its id, only those whom it still knows by their digest."""
    if request.user_id:
        return intake.with_id(access, request.tenant, request.user_id)
    reach = Reach(access.within(request.tenant.parts), Permission.PRIVACY)
    return list(directory.listed(reach).filter(digest__in=request.people))


def matches(access: Access, request: Request) -> list[finding.Match]:
    if request.user_id:
        finding.people_with(access, request.tenant, request.user_id)  # Notices those who are only at Mem0.
    return finding.preview(access, request.tenant, candidates(access, request))


def chosen(access: Access, request: Request) -> list[Person]:
    """The ticked people. Nobody if their ids have changed since, or a new alias would widen what was approved."""
    plan = Plan(**request.plan)
    people = [person for person in candidates(access, request) if person.digest in plan.people]
    lost_terms = plan.redact and not request.sealed_terms  # To the erasure of another of its matches.
    return people if _digests(people) == plan.people and not lost_terms else []


def choose(
    access: Access,
    pk: int,
    ticked: Sequence[str],
    *,
    words: Sequence[str] = (),
    mentions: Mapping[str, str] | None = None,
    stop: bool = False,
) -> None:
    """`ticked` are digests, and `mentions` gives `DELETE` or `REDACT` by handle. Any earlier approval lapses."""
    request = cases.get_request(access, pk)
    if not (people := [person for person in candidates(access, request) if person.digest in ticked]):
        raise Invalid("Tick at least one match.", field="people")
    words, mentions = finding.clean_terms(words), mentions or {}
    found = finding.mentions(access, request.tenant, words, apart=people) if mentions else []
    handles = [each.shown.memory.handle for each in found if not each.held]
    delete, redact = ([each for each in handles if mentions.get(each) == act] for act in (DELETE, REDACT))
    with transaction.atomic():
        request = cases.locked(access, pk, State.VERIFIED)
        request.plan, request.planned_by = asdict(Plan(_digests(people), delete, redact, stop)), access.actor.ref
        request.people = _digests(people)
        request.sealed_terms = encrypt(json.dumps(words)) if words else ""
        request.approved_plan, request.approved_by, request.approved_at = "", "", None
        counts = {"matches": len(people), "delete": len(delete), "redact": len(redact)}
        cases.save(access.actor, request, Action.PRIVACY_PLANNED, **counts)


def require_seen(request: Request, seen: str) -> None:
    if not request.plan:
        raise Conflict("Choose whom this request covers first.", code="not_planned")
    if seen != fingerprint(request):
        raise Conflict("What this request covers has changed since you opened it. Check it again.", code="stale_plan")


def needs_approval(request: Request) -> bool:
    return request.approved_plan != fingerprint(request) and requires_approval(request.tenant.org)


@transaction.atomic
def approve(access: Access, pk: int, *, seen: str) -> None:
    request = cases.locked(access, pk, State.VERIFIED)
    require_seen(request, seen)
    if request.planned_by == access.actor.ref:
        raise Conflict("You chose what this request covers, so someone else must approve it.", code="own_approval")
    request.approved_plan, request.approved_by, request.approved_at = seen, access.actor.ref, timezone.now()
    cases.save(access.actor, request, Action.PRIVACY_APPROVED)


def requires_approval(org: Tenant) -> bool:
    return ApprovalRule.objects.filter(org=org).exists()


def to_switch(required: bool) -> Permission:
    """Only an admin turns the rule off, or it would not bind the officers."""
    return Permission.PRIVACY if required else Permission.MANAGE


@transaction.atomic
def set_approval(access: Access, org: Tenant, *, required: bool) -> None:
    access.require(to_switch(required), org.org.parts)
    rules = ApprovalRule.objects
    if rules.get_or_create(org=org.org)[1] if required else rules.filter(org=org.org).delete()[0]:
        chains.append(org.org.chain, access.actor, Action.TENANT_UPDATED, fields=["approval"], approval=required)


def _digests(people: list[Person]) -> list[str]:
    return sorted(person.digest for person in intake.family_of(people))
