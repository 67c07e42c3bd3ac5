"""`memadmin erase`."""

import json
from typing import Annotated

import typer

from memadmin.core.access import COMMAND
from memadmin.core.commands import BaseCommand
from memadmin.core.errors import Conflict, Invalid
from memadmin.privacy.erasure import finding, starting
from memadmin.tenants.reach import get_tenant


class Command(BaseCommand):
    help = "Erase a person, and print a signed receipt. Without --yes, only show what would go."

    def handle(
        self,
        tenant: Annotated[str, typer.Argument(help="An org, a project or an app.")],
        user: Annotated[str, typer.Option(help="The person's user_id, or one of their aliases.")],
        all_apps: Annotated[bool, typer.Option("--all-apps", help="Erase the id in every app that has it.")] = False,
        stop: Annotated[bool, typer.Option("--stop-remembering", help="Refuse their new memories too.")] = False,
        reference: Annotated[str, typer.Option(help="A case or ticket number, for the receipt.")] = "",
        yes: Annotated[bool, typer.Option("--yes", help="Erase. There is no undo.")] = False,
    ) -> str | None:
        target = get_tenant(COMMAND, tenant)
        people = finding.people_with(COMMAND, target, user)
        several = len(people) > 1 and not all_apps
        if not yes:
            self.say(f"Nothing was erased. To erase this, pass {'--all-apps and ' * several}--yes.")
            return "\n".join(map(_described, finding.preview(COMMAND, target, people))) or "Nobody here has that id."
        if several:
            places = ", ".join(_place(match) for match in finding.preview(COMMAND, target, people))
            raise Invalid(
                f"That id is in several apps, and may be several people: {places}. Name one, or pass --all-apps."
            )
        if not people:
            self.say("Nobody here has that id. The receipt says so, and their older data is refused from now on.")
            people = finding.everywhere(COMMAND, target, user)
        receipt = starting.finish(starting.erase(COMMAND, target, people, reference=reference, stop=stop))
        self.stdout.write(json.dumps(receipt.document, indent=2))
        if not receipt.verified:
            raise Conflict("The erasure is not verified: the receipt says why. `serve` tries again in five minutes.")
        return None


def _place(match: finding.Match) -> str:
    return "/".join(filter(None, [match.home.project.path, match.person.app_id]))


def _described(match: finding.Match) -> str:
    counts = {"Memories and records": f"{'' if match.memories.exact else 'at least '}{match.memories.value:,}"}
    counts |= {label: f"{count:,}" for label, count in match.others.items()}
    notes = [f"A legal hold stands, so it cannot be erased: {hold.reference}" for hold in match.holds]
    lines = [*(f"{label}: {count}" for label, count in counts.items()), *notes, *filter(None, [match.fault])]
    return "\n  ".join([_place(match), *lines])
