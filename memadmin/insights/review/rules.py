"""What a project or an app does with each detector's finds, and the check that redacts or refuses on write."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from django.db import models

from memadmin.backends.contract import Add, Change, Replace
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import ATTRIBUTES
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid
from memadmin.insights.detectors import sensitive
from memadmin.insights.detectors.injection import is_injection
from memadmin.insights.detectors.junk import is_junk
from memadmin.insights.review.models import ReviewItem, Scan
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.memories.write import checks
from memadmin.memories.write.loose_text import FREE_TEXT_FIELDS
from memadmin.memories.write.revisions import Act
from memadmin.people.data_registry import Rewrite
from memadmin.tenants import policies
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action


class ReviewRule(models.TextChoices):
    OFF = "off", "Ignore"
    FLAG = "flag", "Flag for review"
    WITHHOLD = "withhold", "Withhold for review"
    REDACT = "redact", "Redact on write"
    REFUSE = "refuse", "Refuse the write"


SENSITIVE = {
    "card": "Card number",
    "iban": "IBAN",
    "national_id": "National id",
    "email": "Email address",
    "phone": "Phone number",
    "api_key": "API key",
    "password": "Password",
}
INJECTION, JUNK = "injection", "junk"
UNFIT = {INJECTION: "Prompt injection", JUNK: "Junk"}  # These judge a whole text.
LABELS = {
    "duplicate": "Near duplicates",
    "conflict": "Likely conflicts",
    "feedback": "Negative feedback",
    **UNFIT,
    **SENSITIVE,
}
# `docs/detectors.md` has the figures behind these.
DEFAULTS: dict[str, str] = {**dict.fromkeys(LABELS, ReviewRule.FLAG), INJECTION: ReviewRule.WITHHOLD}

# See `tenants.policies`. Ignoring is no protection at all.
KEEPS_OUT = (ReviewRule.WITHHOLD, ReviewRule.REFUSE)
_LOOSENESS: dict[str, int] = {ReviewRule.REFUSE: 0, ReviewRule.REDACT: 1, ReviewRule.WITHHOLD: 1, ReviewRule.FLAG: 2}
_WRITES = (Action.MEMORY_ADDED, Action.MEMORY_UPDATED, Action.MEMORY_CORRECTED)


def get_rules(tenant: Tenant) -> dict[str, str]:
    """Return the rules in force. An app has its project's, except where its own are stricter."""
    rules = DEFAULTS | tenant.project.review_rules
    own = tenant.review_rules if tenant.app_id else {}
    return rules | {name: min(rule, rules[name], key=_measure_looseness) for name, rule in own.items()}


def list_enabled(tenant: Tenant) -> list[str]:
    return [name for name, rule in get_rules(tenant).items() if rule != ReviewRule.OFF]


def list_choices(detector: str) -> list[ReviewRule]:
    stricter = ReviewRule.REDACT if detector in SENSITIVE else ReviewRule.WITHHOLD
    is_about_text = detector in SENSITIVE or detector in UNFIT
    return [ReviewRule.OFF, ReviewRule.FLAG, *([stricter, ReviewRule.REFUSE] if is_about_text else [])]


def list_allowed_choices(access: Access, tenant: Tenant, detector: str) -> list[ReviewRule]:
    """Return the choices that are no looser than the project's, or than what someone with a higher role has set."""
    imposed = policies.get_imposed_limit(access, tenant, f"review:{detector}")
    inherited = _measure_looseness(get_rules(tenant.project)[detector]) if tenant.app_id else None
    bound = min((limit for limit in (imposed, inherited) if limit is not None), default=len(_LOOSENESS))
    return [rule for rule in list_choices(detector) if _measure_looseness(rule) <= bound]


def set_rules(access: Access, tenant: Tenant, wanted: Mapping[str, str]) -> None:
    """Set a project's or an app's rules. Turning a detector off drops its open items, and turning one on scans."""
    access.require(Permission.MANAGE, tenant.parts)
    if tenant.level == "org":
        raise Invalid("Review rules are set on a project or an app.")
    for detector, rule in wanted.items():
        if detector not in LABELS or rule not in list_choices(detector):
            raise Invalid(f"“{rule}” is no rule for “{detector}”.", field=detector)
    with locked(tenant.lock_path):
        _save_rules(access, tenant, wanted)


def copy_rules(access: Access, like: Tenant, app: Tenant) -> None:
    """Make a new app as strict as another tenant."""
    wanted = get_rules(like)
    strictest = {name: min(rule, wanted[name], key=_measure_looseness) for name, rule in get_rules(app).items()}
    set_rules(access, app, strictest)


def find_unfit(memory: Memory, detectors: Collection[str]) -> list[str]:
    """Return which of these detectors object to a memory's text. A persona's own instructions are meant."""
    is_own = memory.agent_id and not memory.subject
    is_exempt = is_own or (memory.namespace and not memory.subject)
    found = {
        INJECTION: INJECTION in detectors and not is_exempt and is_injection(memory.wording),
        JUNK: JUNK in detectors and memory.text is not None and is_junk(memory.text),
    }
    return [name for name, is_found in found.items() if is_found]


def _measure_looseness(rule: str) -> int:
    return _LOOSENESS.get(rule, len(_LOOSENESS))


def _save_rules(access: Access, tenant: Tenant, wanted: Mapping[str, str]) -> None:
    for row in {tenant, tenant.project}:
        row.refresh_from_db(fields=["review_rules", "imposed"])
    before = get_rules(tenant)
    changed = {detector: str(rule) for detector, rule in wanted.items() if before[detector] != rule}
    if not changed:
        return
    inherited = get_rules(tenant.project) if tenant.app_id else {}
    for detector, rule in changed.items():
        label = f"The rule for “{LABELS[detector]}”"
        if inherited and _measure_looseness(rule) > _measure_looseness(inherited[detector]):
            message = f"{label} can be no looser here than in {tenant.project.name}."
            raise Invalid(message, code="set_from_above", field=detector)
        if detector in SENSITIVE or detector in UNFIT:
            policies.enforce_protection(access, tenant, f"review:{detector}", _LOOSENESS.get(rule), label=label)
    dropped = {detector for detector, rule in changed.items() if rule == inherited.get(detector)}
    tenant.review_rules = {name: rule for name, rule in (tenant.review_rules | changed).items() if name not in dropped}
    tenant.save(update_fields=["review_rules"])
    for detector in (detector for detector, rule in changed.items() if rule == ReviewRule.OFF):
        _drop_items(tenant, detector)
    if any(before[detector] == ReviewRule.OFF for detector in changed):
        Scan.request(tenant.project)
    rules = [f"{detector}:{rule}" for detector, rule in sorted(changed.items())]
    chains.append_event(tenant.chain, access.actor, Action.TENANT_UPDATED, fields=["review_rules"], rules=rules)


def _drop_items(tenant: Tenant, detector: str) -> None:
    """Drop a detector's open items, except in apps that keep it on. Withheld writes stay, to be decided."""
    found = models.Q(kind=detector) | models.Q(kind=ReviewItem.Kind.SENSITIVE, detector=detector)
    items = ReviewItem.objects.filter(found, project=tenant.project, dismissed=False)
    if tenant.app_id:
        items.filter(app_id=tenant.app_id).delete()
    else:
        apps = Tenant.objects.filter(parent=tenant)
        items.exclude(app_id__in=[app.app_id for app in apps if detector in app.review_rules]).delete()


def list_scanned_values(home: Tenant, row: Mapping[str, Any]) -> list[Any]:
    """Return a row's free text, except the metadata key in which the tenant keeps email addresses on purpose."""
    metadata = {key: value for key, value in (row.get("metadata") or {}).items() if not _is_address(home, key, value)}
    return [metadata, *(row.get(name) for name in FREE_TEXT_FIELDS if name != "metadata")]


@checks.register_check
def guard_sensitive(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    """Redact or refuse what the rules say. An import or a restore keeps every field, and is only flagged."""
    return [_guard_change(stores, act, change) for change in changes] if act.action in _WRITES else changes


@checks.register_censor
def censor_sensitive(tenant: Tenant) -> Rewrite | None:
    """Return what redacts a trace. An agent searches with a message before it stores it, so a trace would keep it."""
    strict = _get_strict_rules(tenant)

    def redact(value: Any) -> Any:
        found = sensitive.find_sensitive_data(value, strict)
        return Terms(chain(*found.values())).redact(value) if found else value

    return redact if strict else None


def _get_strict_rules(tenant: Tenant) -> dict[str, str]:
    rules = get_rules(tenant)
    return {kind: rules[kind] for kind in SENSITIVE if rules[kind] in (ReviewRule.REDACT, ReviewRule.REFUSE)}


def _refuse_unfit(stores: Stores, home: Tenant, change: Add | Replace) -> None:
    """Refuse what the rules refuse. A person's correction is never queued, so what they withhold is refused too."""
    refusing = KEEPS_OUT if stores.access.actor.is_person else [ReviewRule.REFUSE]
    memory = change.after if isinstance(change, Replace) else change.memory
    if isinstance(change, Add) or memory.wording != change.memory.wording:
        for name in find_unfit(memory, [name for name in UNFIT if get_rules(home)[name] in refusing]):
            raise Invalid(f"This {home.level} refuses text of this kind: {UNFIT[name]}.", code=name)


def _guard_change(stores: Stores, act: Act, change: Change) -> Change:
    if not isinstance(change, Add | Replace):
        return change
    home = stores.get_tenant_of(change.memory)
    if not act.is_context:
        _refuse_unfit(stores, home, change)
    strict = _get_strict_rules(home)
    if not strict:
        return change
    memory = change.after if isinstance(change, Replace) else change.memory
    found = sensitive.find_sensitive_data(list_scanned_values(home, _get_written_fields(memory)), strict)
    if isinstance(change, Replace):  # What was there before is for the queue, and does not block other edits.
        had = sensitive.find_sensitive_data(list_scanned_values(home, _get_written_fields(change.memory)), found)
        found = {kind: values - had.get(kind, set()) for kind, values in found.items()}
        found = {kind: values for kind, values in found.items() if values}
    refused = [SENSITIVE[kind] for kind in found if strict[kind] == ReviewRule.REFUSE]
    if refused:
        raise Invalid(f"This project refuses sensitive data of this kind: {', '.join(refused)}.", code="sensitive")
    if not found:
        return change
    clean = _redact(home, memory, Terms(chain(*found.values())))
    return replace(change, after=clean) if isinstance(change, Replace) else replace(change, memory=clean)


def _get_written_fields(memory: Memory) -> dict[str, Any]:
    return {name: getattr(memory, ATTRIBUTES[name]) for name in FREE_TEXT_FIELDS}


def _redact(home: Tenant, memory: Memory, terms: Terms) -> Memory:
    fields = {ATTRIBUTES[name]: terms.redact(value) for name, value in _get_written_fields(memory).items()}
    fields["metadata"] |= {key: value for key, value in memory.metadata.items() if _is_address(home, key, value)}
    return replace(memory, **fields)


def _is_address(home: Tenant, key: str, value: Any) -> bool:
    """Return whether this is the email key with only an address in it, so that an admin cannot exempt any key."""
    return key == home.policy("email_key") and set(sensitive.find_sensitive_data(value, SENSITIVE)) <= {"email"}
