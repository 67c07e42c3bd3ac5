"""Starts a partner's app: blank, like another one, or on an `app_id` that is already in the data."""

from django.db import transaction

from memadmin.agents.models import Agent
from memadmin.agents.profiles import save_profile
from memadmin.backends.filters import Field, equals
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.memories.stores import Stores
from memadmin.privacy.retention import rules
from memadmin.site.partners import census
from memadmin.tenants import tree
from memadmin.tenants.brands import branding
from memadmin.tenants.models import Tenant

COPIED = ("undo_days", "masking", "name_key", "email_key", "require_totp", *tree.LIMITS)
_OWN_TO_AN_AGENT = ("user_id",)  # It names one of the other partner's people.


def create(access: Access, parent: Tenant | None, *, name: str, slug: str = "", adopt: bool = False) -> Tenant:
    """Create a tenant. An app takes over the memories that already have its id, so that must be meant."""
    if not adopt:
        _require_unused(access, parent, tree.slug_for(name, slug))
    tenant = tree.create(access, parent, name=name, slug=slug)
    census.ask_again(access.within(tenant.parts))
    return tenant


def start(
    access: Access,
    parent: Tenant,
    *,
    name: str,
    slug: str = "",
    adopt: bool = False,
    like: Tenant | None = None,
    with_brand: bool = False,
) -> Tenant:
    """Create an app with the policies, agents and retention rules of `like`. Never with its staff, keys or data."""
    if parent.level != "project":
        raise Invalid("A partner's app goes in a project.", field="parent")
    if not adopt:
        _require_unused(access, parent, tree.slug_for(name, slug))  # Mem0 is not called inside a transaction.
    with transaction.atomic():
        app = create(access, parent, name=name, slug=slug, adopt=True)
        if like:
            _copy(access, like, app)
        if like and with_brand:
            branding.copy(access, like, app)
    return app


def _copy(access: Access, like: Tenant, app: Tenant) -> None:
    access.require(Permission.MANAGE, like.parts)
    tree.configure(access, app, _policies(like, app))
    for agent in like.agents.order_by("pk"):
        settings = {name: getattr(agent, name) for name in Agent.SETTINGS if name not in _OWN_TO_AN_AGENT}
        save_profile(access, app, agent.name, settings)
    for rule in rules.standing().filter(tenant=like).order_by("pk"):
        rules.add(access, app, {name: getattr(rule, name) for name in rules.CONDITIONS})


def _policies(like: Tenant, app: Tenant) -> dict[str, object]:
    """Those that `like` sets, and those that it inherits and `app`, in another project, would not."""
    values = {name: getattr(like, name) for name in (*COPIED, "trace_days")}
    values |= {name: held for name in COPIED if (held := like.policy(name)) and held != app.policy(name)}
    if like.days_of_traces != app.days_of_traces:
        values["trace_days"] = like.days_of_traces
    return values


def _require_unused(access: Access, parent: Tenant | None, slug: str) -> None:
    if not (parent and parent.level == "project") or parent.children.filter(path=f"{parent.path}/{slug}").exists():
        return
    stores = Stores(access.within(parent.parts), Permission.MANAGE)
    try:
        found = stores.backend_of(parent.pk).page(equals(Field.APP_ID, slug), limit=1).memories
    except Unavailable as failure:
        message = f"Could not check for memories with this app_id. {failure} Tick this to go on, and adopt any."
        raise Conflict(message, field="adopt") from None
    if found:
        raise Conflict(
            f"Memories with the app_id “{slug}” are already in {parent.name}, and this app's staff would see them. "
            "Tick this if they are theirs, or choose another id.",
            field="adopt",
        )
