"""What a project does with each detector's finds, and the check that redacts or refuses on write."""

from collections.abc import Mapping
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
    REDACT = "redact", "Redact on write"
    REFUSE = "refuse", "Refuse the write"


SENSITIVE = {
    "card": "Card number",
    "iban": "IBAN",
    "national_id": "National id",
    "email": "Email address",
    "phone": "Phone number",
    "api_key": "API key",
}
LABELS = {"duplicate": "Near duplicates", "conflict": "Likely conflicts", "feedback": "Negative feedback", **SENSITIVE}
DEFAULTS: dict[str, str] = dict.fromkeys(LABELS, ReviewRule.FLAG)  # `docs/detectors.md` has the figures behind these.

_LOOSENESS: dict[str, int] = {ReviewRule.REFUSE: 0, ReviewRule.REDACT: 1, ReviewRule.FLAG: 2}  # See `tenants.policies`.
_WRITES = (Action.MEMORY_ADDED, Action.MEMORY_UPDATED, Action.MEMORY_CORRECTED)


def get_rules(project: Tenant) -> dict[str, str]:
    return DEFAULTS | project.review_rules


def list_choices(detector: str) -> list[ReviewRule]:
    return list(ReviewRule) if detector in SENSITIVE else [ReviewRule.OFF, ReviewRule.FLAG]


def list_allowed_choices(access: Access, project: Tenant, detector: str) -> list[ReviewRule]:
    """Return the choices that are no looser than what someone with a higher role has set."""
    bound = policies.get_imposed_limit(access, project, f"review:{detector}")
    choices = list_choices(detector)
    return [rule for rule in choices if bound is None or (rule in _LOOSENESS and _LOOSENESS[rule] <= bound)]


def set_rules(access: Access, project: Tenant, wanted: Mapping[str, str]) -> None:
    """Set a project's rules. Turning a detector off drops its open items, and turning one on starts a scan."""
    access.require(Permission.MANAGE, project.parts)
    if project.level != "project":
        raise Invalid("Review rules are set on a project.")
    for detector, rule in wanted.items():
        if detector not in LABELS or rule not in list_choices(detector):
            raise Invalid(f"“{rule}” is no rule for “{detector}”.", field=detector)
    with locked(project.lock_path):
        _save_rules(access, project, wanted)


def _save_rules(access: Access, project: Tenant, wanted: Mapping[str, str]) -> None:
    project.refresh_from_db(fields=["review_rules", "imposed"])
    before = get_rules(project)
    changed = {detector: str(rule) for detector, rule in wanted.items() if before[detector] != rule}
    if not changed:
        return
    for detector in changed.keys() & SENSITIVE.keys():
        label = f"The rule for “{SENSITIVE[detector]}”"
        looseness = _LOOSENESS.get(changed[detector])
        policies.enforce_protection(access, project, f"review:{detector}", looseness, label=label)
    project.review_rules |= changed
    project.save(update_fields=["review_rules"])
    off = [detector for detector, rule in changed.items() if rule == ReviewRule.OFF]
    turned_off = models.Q(kind__in=off) | models.Q(detector__in=off)
    ReviewItem.objects.filter(turned_off, project=project, dismissed=False).delete()
    if any(before[detector] == ReviewRule.OFF for detector in changed):
        Scan.request(project)
    rules = [f"{detector}:{rule}" for detector, rule in sorted(changed.items())]
    chains.append_event(project.chain, access.actor, Action.TENANT_UPDATED, fields=["review_rules"], rules=rules)


def list_scanned_values(home: Tenant, row: Mapping[str, Any]) -> list[Any]:
    """Return a row's free text, except the metadata key in which the tenant keeps email addresses on purpose."""
    metadata = {key: value for key, value in (row.get("metadata") or {}).items() if not _is_address(home, key, value)}
    return [metadata, *(row.get(name) for name in FREE_TEXT_FIELDS if name != "metadata")]


@checks.register_check
def guard_sensitive(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    """Redact or refuse sensitive data. An import or a restore keeps every field, and is only flagged."""
    return [_guard_change(stores, change) for change in changes] if act.action in _WRITES else changes


@checks.register_censor
def censor_sensitive(project: Tenant) -> Rewrite | None:
    """Return what redacts a trace. An agent searches with a message before it stores it, so a trace would keep it."""
    strict = _get_strict_rules(project)

    def redact(value: Any) -> Any:
        found = sensitive.find_sensitive_data(value, strict)
        return Terms(chain(*found.values())).redact(value) if found else value

    return redact if strict else None


def _get_strict_rules(project: Tenant) -> dict[str, str]:
    return {kind: rule for kind, rule in project.review_rules.items() if rule in (ReviewRule.REDACT, ReviewRule.REFUSE)}


def _guard_change(stores: Stores, change: Change) -> Change:
    home = stores.get_tenant_of(change.memory)
    strict = _get_strict_rules(home.project)
    if not (strict and isinstance(change, Add | Replace)):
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
