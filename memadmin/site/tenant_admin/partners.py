"""Starts a partner's app: blank, like another one, or on an `app_id` that is already in the data."""

import re
from typing import Any

from memadmin.agents.models import Agent, default_patterns
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.backends.filters import Field, equals
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.insights.review import rules as review_rules
from memadmin.memories.stores import Stores
from memadmin.privacy.retention import rules
from memadmin.site.tenant_admin import counts
from memadmin.tenants import policies, tree
from memadmin.tenants.brands import appearance
from memadmin.tenants.models import Tenant

POLICIES = ("name_key", "email_key", *tree.LIMITS)
KINDS = {
    "keys": "The metadata key for people's names or addresses",
    "capture": "Some of the agents' capture patterns and rules",
    "retention": "A retention rule for a category that is named after them",
}
# Only choices, numbers and flags. An agent's ids and namespace are the other partner's words.
_PROFILE = (
    *("scope_mode", "room_as_run", "context_limit", "context_dates", "auto_save"),
    *("namespace_mode", "auto_capture", *Agent.FLAGS),
)
# The other parts of a capture rule are words that it writes into each record.
_RULE_PARTS = ("skip", "class")


def create_tenant(access: Access, parent: Tenant | None, *, name: str, slug: str = "", adopt: bool = False) -> Tenant:
    """Create a tenant. An app takes over the memories that already have its id, so that must be meant."""
    if not adopt:
        require_unused(access, parent, tree.make_slug(name, slug))
    tenant = tree.create_tenant(access, parent, name=name, slug=slug)
    counts.request_recount(access.within(tenant.parts))
    return tenant


def create_partner(
    access: Access,
    parent: Tenant,
    *,
    name: str,
    slug: str = "",
    adopt: bool = False,
    like: Tenant | None = None,
    with_brand: bool = False,
) -> tuple[Tenant, list[str]]:
    """Create an app that is set up as `like` is. `with_brand` says that both are one partner's, who has one brand.

    Return the app, and the `KINDS` of setting that were not copied whole, since they could identify the other partner.
    """
    if parent.level != "project":
        raise Invalid("A partner's app goes in a project.", field="parent")
    if not adopt:
        require_unused(access, parent, tree.make_slug(name, slug))  # Mem0 is not called inside a transaction.
    with locked(parent.get_app_lock_path(tree.make_slug(name, slug))):
        app = create_tenant(access, parent, name=name, slug=slug, adopt=True)
        left_out = _copy_settings(access, like, app) if like else []
        if like and with_brand:
            appearance.copy_brand(access, like, app)
    return app, left_out


def require_unused(access: Access, parent: Tenant | None, slug: str) -> None:
    if not (parent and parent.level == "project") or parent.children.filter(path=f"{parent.path}/{slug}").exists():
        return
    stores = Stores(access.within(parent.parts), Permission.PRIVACY)  # Also those that an erasure has yet to remove.
    try:
        found = stores.page(equals(Field.APP_ID, slug), limit=1).memories
    except Unavailable as failure:
        message = f"Could not check for memories with this app_id. {failure} Tick this to go on, and adopt any."
        raise Conflict(message, field="adopt") from None
    if found:
        raise Conflict(
            f"Memories with the app_id “{slug}” are already in {parent.name}, and this app's staff would see them. "
            "Tick this if they are theirs, or choose another id.",
            field="adopt",
        )


class PartnerNames:
    """Tells whether a label, such as a category or a signal's type, is named after a partner."""

    SHORT = 4  # A word this short counts only on its own, so that "web" is not found in "webhook".

    def __init__(self, partner: Tenant) -> None:
        own = _split_words(f"{partner.name} {partner.slug} {partner.product_name}")
        self.words = {word for word in own if len(word) > 2 or not word.isascii()}
        self.words.update(filter(None, ["".join(_split_words(partner.name))]))

    def appear_in(self, label: str) -> bool:
        words = _split_words(label)
        long = (word for word in self.words if len(word) > self.SHORT or not word.isascii())
        return not self.words.isdisjoint(words) or any(word in "".join(words) for word in long)


def _copy_settings(access: Access, like: Tenant, app: Tenant) -> list[str]:
    """Give `app` the policies, agents and retention rules of `like`, and return the `KINDS` copied in part."""
    access.require(Permission.MANAGE, like.parts)
    names = PartnerNames(like)
    complete = {"keys": _copy_policies(access, like, app, names), "capture": _copy_agents(access, like, app, names)}
    for rule in rules.get_active_rules().filter(tenant=like).order_by("pk"):
        if names.appear_in(rule.category):
            complete["retention"] = False  # The whole rule is left out: without its category, it would delete more.
        else:
            rules.add_rule(access, app, {name: getattr(rule, name) for name in rules.CONDITIONS})
    return [kind for kind, is_complete in complete.items() if not is_complete]


def _copy_policies(access: Access, like: Tenant, app: Tenant, names: PartnerNames) -> bool:
    """Copy those that `like` sets, and those that it inherits and `app`, in another project, would not."""
    values = {name: getattr(like, name) for name in POLICIES}
    inherited = {name: like.policy(name) for name in POLICIES}
    values |= {name: value for name, value in inherited.items() if value and value != app.policy(name)}
    values |= policies.get_copied_settings(access, like, app)
    revealing = [name for name in ("name_key", "email_key") if names.appear_in(values[name])]
    tree.configure(access, app, {name: value for name, value in values.items() if name not in revealing})
    review_rules.copy_rules(access, like, app)
    return not revealing


def _copy_agents(access: Access, like: Tenant, app: Tenant, names: PartnerNames) -> bool:
    is_complete = True
    namespaces: dict[str, str] = {}
    for number, agent in enumerate(like.agents.filter(deleted_at=None).order_by("pk"), start=1):
        capture = _filter_capture_settings(agent, names)
        is_complete = is_complete and all(value == getattr(agent, name) for name, value in capture.items())
        settings = {name: getattr(agent, name) for name in _PROFILE} | capture
        if agent.shared_namespace.strip():  # Agents that shared records still do, and the others still do not.
            settings["shared_namespace"] = namespaces.setdefault(agent.shared_namespace, f"team-{len(namespaces) + 1}")
        save_profile(access, app, "assistant" if number == 1 else f"assistant-{number}", settings)
    return is_complete


def _filter_capture_settings(agent: Agent, names: PartnerNames) -> dict[str, Any]:
    def is_neutral(signal_type: str) -> bool:
        return signal_type in default_patterns() or not names.appear_in(signal_type)

    trimmed = {
        signal_type: {part: value for part, value in rule.items() if part in _RULE_PARTS}
        for signal_type, rule in agent.capture_rules.items()
        if is_neutral(signal_type)
    }
    return {
        "capture_patterns": list(filter(is_neutral, agent.capture_patterns)),
        "capture_rules": {signal_type: rule for signal_type, rule in trimmed.items() if rule},
    }


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
