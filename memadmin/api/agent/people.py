"""Takes a person's name, email address and aliases, and issues the link to their own page."""

from typing import Annotated

from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.agents.usage import daily_reads
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, Id, String, clean_with, with_example
from memadmin.core import validation
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.core.unicode import compose
from memadmin.memories import agent_memories, confinement
from memadmin.people import profiles
from memadmin.privacy.portal import visits


def _clean_ids(value: object, field: str) -> list[str]:
    return [validation.clean_id(label, field) for label in validation.clean_labels(value, field)]


class PersonIn(ArgumentsIn):
    """What is left out stays as it is. A blank or a null clears it."""

    refuses_unknown = True

    user_id: Id | None = Field(None, description="If sent, the same as the path's.")
    name: String = None
    email: String = None
    aliases: Annotated[list[str] | None, clean_with(_clean_ids)] = Field(
        None, description="Their other ids, all of them."
    )

    model_config = with_example(name="Alice Example", email="alice@example.com", aliases=["tg:42"])


class PersonOut(TypedDict):
    """`user_id` is their main id, under which new memories are stored."""

    user_id: str
    app_id: str | None
    name: str | None
    email: str | None
    aliases: list[str]


class LinkIn(ArgumentsIn):
    refuses_unknown = True


class LinkOut(TypedDict):
    url: str
    expires_at: str


def put(request: AgentRequest, user_id: str, details: PersonIn) -> PersonOut:
    """Set the name and email address that staff find a person by, and the other ids that share their memory."""
    user_id = validation.clean_id(user_id, "user_id")
    sent = details.model_fields_set
    confinement.require_own_ids(request.access, user_id=user_id)
    if not sent.isdisjoint(["aliases", "email"]):  # Either would let it pass for someone else.
        confinement.require_unconfined(request.access, "set aliases or an email address")
    if details.user_id and compose(details.user_id) != compose(user_id):
        raise Invalid("`user_id` differs from the id in the path.", field="user_id")
    person, *aliases = profiles.save_profile(
        request.access,
        request.tenant,
        user_id,
        app_id=details.app_id,
        name=(details.name or "") if "name" in sent else None,
        email=(details.email or "") if "email" in sent else None,
        other_ids=(details.aliases or []) if "aliases" in sent else None,
    )
    request.seen.add(daily_reads.identify_person(person.project_id, person.app_id, person.user_id))
    if agent_memories.is_being_erased(request.access, person):  # What was there before is served to nobody.
        return PersonOut(
            user_id=user_id,
            app_id=person.app_id or None,
            name=details.name or None,
            email=details.email or None,
            aliases=details.aliases or [],
        )
    return PersonOut(
        user_id=person.user_id,
        app_id=person.app_id or None,
        name=person.typed_name or None,
        email=person.typed_email or None,
        aliases=[alias.user_id for alias in aliases],
    )


def link(request: AgentRequest, user_id: str, options: Query[LinkIn]) -> LinkOut:
    """Get a link to the page where a person sees and corrects their own memories. It works once, within 15 minutes.

    Call it only for a user whom you have signed in.
    """
    user_id = validation.clean_id(user_id, "user_id")
    url, expires_at = visits.issue_link(request.access, request.key, user_id, app_id=options.app_id)
    return LinkOut(url=url, expires_at=to_iso(expires_at))
