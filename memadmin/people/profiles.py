"""Lets agents and staff say who a person is, so that staff can find them."""

from collections.abc import Sequence

from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.core.unicode import compose
from memadmin.people import aliases, directory, legal_holds, suppression
from memadmin.people.models import Person
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants

HELD = "This person is under a legal hold, so their name and email address stay as they are until it is released."


def save_profile(
    access: Access,
    tenant: Tenant,
    user_id: str,
    *,
    app_id: str | None,
    name: str | None,
    email: str | None,
    other_ids: Sequence[str] | None,
) -> list[Person]:
    """Set a person's details, except those that are None. Return the person, and then their aliases."""
    access.require(Permission.WRITE, tenant.parts)
    with locked(tenant.get_app_lock_path(tenant.app_id or app_id)):
        suspension.require_writable(access, (tenant, app_id))
        person = directory.get_or_create_person(tenant.project.pk, tenant.app_id or app_id, user_id).main
        suppression.require_not_suppressed(directory.include_spellings([person.digest]))
        if other_ids is not None:
            if compose(person.user_id) not in map(compose, [user_id, *other_ids]):
                message = (
                    "This id is another person's alias. Set `aliases` on their main id, or list that id among them."
                )
                raise Conflict(message, code="alias_taken", field="aliases")
            aliases.set_aliases(access, person.digest, [user_id, *other_ids])
        name = person.typed_name if name is None else name
        email = person.typed_email if email is None else email
        person = update_details(access, person.digest, name=name, email=email)
        return [person, *person.shown_aliases]


def update_details(access: Access, digest: str, *, name: str, email: str, seen: str | None = None) -> Person:
    """Set a person's name and email address. Under a legal hold, one that is there already cannot be replaced."""
    with directory.lock_person(AccessibleTenants(access, Permission.READ), digest) as before:
        after = directory.save_details(access, digest, name=name, email=email, seen=seen)
        # What metadata gave stays in its memory, so staff may type over it.
        for detail in ("name", "email"):
            kept = [f"typed_{detail}", detail] if access.actor.is_agent else [f"typed_{detail}"]
            replaced = any(getattr(before, attribute) not in ("", getattr(after, attribute)) for attribute in kept)
            if replaced and legal_holds.find_holds([before]):
                raise Conflict(HELD, code="held", field=detail)
        return after
