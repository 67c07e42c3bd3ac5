"""What the commands that name a person share: their options, and what they say when a choice is needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from memadmin.core.errors import Invalid
from memadmin.people import lookup
from memadmin.people.models import Person

TenantArgument = Annotated[str, typer.Argument(help="An org, a project or an app.")]
User = Annotated[str, typer.Option(help="The person's user_id, one of their aliases, or their email address.")]
AllApps = Annotated[bool, typer.Option("--all-apps", help="Take the match in every app that has one.")]
AllowUnknown = Annotated[bool, typer.Option("--allow-unknown", help="Go on even if nobody is known under that id.")]


def format_place(person: Person) -> str:
    return "/".join(filter(None, [person.project.path, person.app_id]))


def format_people(people: Sequence[Person]) -> str:
    """Format people by id and place. An id is quoted, since it may contain spaces or a terminal's control codes."""
    return ", ".join(f"{person.user_id!r} in {format_place(person)}" for person in people)


def format_advice(found: lookup.PersonCandidates) -> str:
    """Say why the text does not name one person, and how to go on."""
    if not found.matches:
        similar = f" Did you mean {format_people(found.similar)}?" if found.similar else ""
        return f"{lookup.NOBODY}{similar} To go on with that id all the same, pass --allow-unknown."
    how = "Name one by app and id, or pass --all-apps." if found.one_in_each_app else "Name one by app and id."
    return f"Several people match: {format_people(found.best)}. {how}"


def list_skipped(found: lookup.PersonCandidates) -> list[Person]:
    """Return those who have the same address as a match, and whom a command does not act on."""
    return [person for person in (*found.by_address, *found.same_address) if person not in found.best]


@contextmanager
def explain_choice(outcome: str) -> Iterator[None]:
    """Turn a need to choose into a message that starts with what was not done."""
    try:
        yield
    except lookup.ChoiceNeeded as problem:
        raise Invalid(f"{outcome} {format_advice(problem.candidates)}", code=problem.code) from None
