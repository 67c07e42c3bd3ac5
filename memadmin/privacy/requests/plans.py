"""Chooses whom and what a request covers, and has a second person approve that where the org asks for it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.core.secrets import decrypt, encrypt, keyed_hash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.privacy.erasure import targets
from memadmin.privacy.requests import records, subjects
from memadmin.privacy.requests.models import ApprovalRule, PrivacyRequest
from memadmin.tenants import policies
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_answerable_ref
from memadmin.trail import chains
from memadmin.trail.actions import Action

State = PrivacyRequest.State
KEEP = ""
DELETE = "delete"
REDACT = "redact"


@dataclass(frozen=True)
class RequestPlan:
    people: list[str] = field(default_factory=list)  # The digests of the ticked matches, aliases included.
    delete: list[str] = field(default_factory=list)  # The handles of others' memories.
    redact: list[str] = field(default_factory=list)
    stop: bool = False
    nobody: bool = False  # Nobody is known under the id, so `people` are its digests in each project and app.


def decrypt_terms(request: PrivacyRequest) -> list[str]:
    return json.loads(decrypt(request.sealed_terms)) if request.sealed_terms else []


def compute_fingerprint(request: PrivacyRequest) -> str:
    return keyed_hash("plan", request.pk, json.dumps(request.plan, sort_keys=True), request.sealed_terms)


def discover_matches(access: Access, request: PrivacyRequest) -> str:
    """List the matches who are not listed yet. Return a warning if Mem0 could not be asked."""
    is_searching = request.user_id and not request.from_page
    return targets.discover_people(access, request.tenant, request.user_id) if is_searching else ""


def get_planned_people(access: Access, request: PrivacyRequest) -> list[Person]:
    """Return whom the plan covers, which is no one if their ids have changed or someone now has an unknown id."""
    plan = RequestPlan(**request.plan)
    if plan.nobody:
        people = subjects.get_options(access, request).unknown
    else:
        people = subjects.get_chosen_people(access, request)
    lost_terms = plan.redact and not request.sealed_terms  # The erasure of another of its matches blanked them.
    is_unchanged = set(subjects.list_digests(people)) == directory.include_spellings(plan.people)
    return people if is_unchanged and not lost_terms else []


def get_mention_action(mention: targets.MentioningMemory, choices: Mapping[str, str]) -> str:
    """Return what to do with a mention. By default a held one is redacted, once its hold is released."""
    return choices.get(mention.shown.memory.handle, REDACT if mention.held else KEEP)


def save_plan(
    access: Access,
    pk: int,
    ticked: Sequence[str],
    *,
    words: Sequence[str] = (),
    mentions: Mapping[str, str] | None = None,
    stop: bool = False,
) -> None:
    """Save what a request covers. Any earlier approval lapses.

    `ticked` are digests, or `subjects.NOBODY` alone. `mentions` gives `KEEP`, `DELETE` or `REDACT` by handle.
    """
    request = records.get_request(access, pk)
    nobody = subjects.NOBODY in ticked
    if nobody and len(ticked) > 1:
        raise Invalid("Tick either a person, or that nobody is known here, but not both.", field="people")
    fault = discover_matches(access, request) if nobody else ""
    if fault:
        raise Unavailable(fault, code="backend_unavailable")
    except_for = [person for person in subjects.get_options(access, request).people if person.digest in ticked]
    words = targets.clean_terms(words)
    found = targets.find_mentions(access, request.tenant, words, except_for=except_for) if words else []
    actions = {mention.shown.memory.handle: get_mention_action(mention, mentions or {}) for mention in found}
    delete = [handle for handle, action in actions.items() if action == DELETE]
    redact = [handle for handle, action in actions.items() if action == REDACT]
    with locked(request.tenant.lock_path):
        request = records.lock_request(access, pk, State.VERIFIED)
        offered = subjects.get_options(access, request)
        if nobody and not offered.unknown:
            raise Conflict("Someone matches this request now. Check the matches again.", code="stale_plan")
        people = offered.unknown if nobody else subjects.apply_choice(request, offered, ticked)
        digests = subjects.list_digests(people)
        request.people = digests if nobody else request.people
        request.plan = asdict(RequestPlan(digests, delete, redact, stop, nobody))
        request.planned_by = access.actor.ref
        request.sealed_terms = encrypt(json.dumps(words)) if words and people else ""
        request.approved_plan = request.approved_by = ""
        request.approved_at = None
        counts = {"matches": 0 if nobody else len(people), "delete": len(delete), "redact": len(redact)}
        records.save_request(access.actor, request, Action.PRIVACY_PLANNED, **counts)


def require_unchanged(request: PrivacyRequest, seen: str) -> None:
    if not request.plan:
        raise Conflict("Choose whom this request covers first.", code="not_planned")
    if seen != compute_fingerprint(request):
        raise Conflict("What this request covers has changed since you opened it. Check it again.", code="stale_plan")


def needs_approval(request: PrivacyRequest) -> bool:
    return request.approved_plan != compute_fingerprint(request) and requires_approval(request.tenant.org)


@locked()
def approve_plan(access: Access, pk: int, *, seen: str) -> None:
    request = records.lock_request(access, pk, State.VERIFIED)
    require_unchanged(request, seen)
    if get_answerable_ref(request.planned_by) == get_answerable_ref(access.actor.ref):
        raise Conflict(
            "You, or a token of yours, chose what this request covers, so someone else must approve it.",
            code="own_approval",
        )
    request.approved_plan = seen
    request.approved_by = access.actor.ref
    request.approved_at = timezone.now()
    records.save_request(access.actor, request, Action.PRIVACY_APPROVED)


def requires_approval(org: Tenant) -> bool:
    return ApprovalRule.objects.filter(org=org).exists()


def may_set_approval(access: Access, org: Tenant, *, to: bool) -> bool:
    """Return whether this actor may turn the rule on or off. One that an operator turned on stays on for the org."""
    if to:
        return access.allows(Permission.PRIVACY, org.parts)
    return access.allows(Permission.MANAGE, org.parts) and policies.get_imposed_limit(access, org, "approval") is None


def set_approval(access: Access, org: Tenant, *, required: bool) -> None:
    org = org.org
    # Only an admin turns the rule off, or it would not bind the officers.
    permission = Permission.PRIVACY if required else Permission.MANAGE
    access.require(permission, org.parts)
    leeway = policies.ON if required else None
    label = "A second person's approval"
    with locked(org.lock_path):
        policies.enforce_protection(access, org, "approval", leeway, label=label, permission=permission)
        if required:
            _, changed = ApprovalRule.objects.get_or_create(org=org)
        else:
            changed = ApprovalRule.objects.filter(org=org).delete()[0] > 0
        if changed:
            chains.append_event(org.chain, access.actor, Action.TENANT_UPDATED, fields=["approval"], approval=required)
