import json
from typing import Annotated

import typer

from memadmin.core.access import COMMAND
from memadmin.core.cli.base import BaseCommand
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.unicode import compose
from memadmin.people import directory, lookup
from memadmin.people.data_registry import DataSubject
from memadmin.privacy.erasure import jobs, receipts, rewrites, targets
from memadmin.privacy.management import person_options
from memadmin.privacy.management.person_options import AllApps, AllowUnknown
from memadmin.privacy.requests import anonymization
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant


class Command(BaseCommand):
    help = "Erase a person, and print a signed receipt. Without --yes, only show what would go."

    def handle(
        self,
        tenant: Annotated[str | None, typer.Argument(help="An org, a project or an app.")] = None,
        user: Annotated[
            str | None, typer.Option(help="The person's user_id, one of their aliases, or their email address.")
        ] = None,
        all_apps: AllApps = False,
        allow_unknown: AllowUnknown = False,
        stop: Annotated[bool, typer.Option("--stop-remembering", help="Refuse their new memories too.")] = False,
        reference: Annotated[str, typer.Option(help="A case or ticket number, for the receipt.")] = "",
        yes: Annotated[bool, typer.Option("--yes", help="Erase. There is no undo.")] = False,
        now: Annotated[
            bool,
            typer.Option(
                "--now",
                help="Rewrite the files now, not in the daily window. It also works alone.",
            ),
        ] = False,
    ) -> str | None:
        if now and tenant is None and user is None and not (all_apps or allow_unknown or stop or reference):
            self._rewrite_for_all()
            return None
        if tenant is None or user is None:
            raise Invalid("Name a tenant and a --user. To rewrite the files for earlier erasures, pass only --now.")
        target = get_tenant(COMMAND, tenant)
        fault = targets.discover_people(COMMAND, target, user)
        if fault:
            self.say(fault)
        found = targets.look_up_people(COMMAND, target, user)
        others = person_options.list_skipped(found)
        if others:
            self.say(f"This leaves out those who have the same email address: {person_options.format_people(others)}.")
        if not yes:
            return self._preview(target, found, all_apps=all_apps)
        with person_options.explain_choice("Nothing was erased."):
            people = lookup.choose_people(found, all_apps=all_apps, allow_unknown=allow_unknown)
        for request in anonymization.find_undecided(DataSubject(directory.include_aliases(people))):
            self.say(f"{request.reference} may be theirs or a namesake's. It keeps its note until you say who asked.")
        if not people:
            self.say(f"{lookup.NOBODY} The receipt says so, and older data under that id is refused from now on.")
        to_erase = people or targets.draft_everywhere(COMMAND, target, user)
        erasure = jobs.erase_people(COMMAND, target, to_erase, reference=reference, stop=stop, allow_unknown=not people)
        receipt = jobs.run_to_receipt(erasure)
        if now and receipt.rewrite_due_at:
            self.say("Rewriting the database's files…")
            rewrites.rewrite_now()
            receipt = erasure.receipt or receipt
        self.stdout.write(json.dumps(receipt.document, indent=2))
        if receipt.rewrite_due_at:
            self.say(receipts.format_rewrite_notice(receipt))
        if receipt.only_held:
            raise Conflict("The erasure is not complete: a legal hold keeps some of it, and the receipt says what.")
        if not receipt.verified:
            raise Conflict("The erasure is not verified: the receipt says why. `serve` tries again by itself.")
        return None

    def _rewrite_for_all(self) -> None:
        issued = rewrites.rewrite_now()
        self.stdout.write(json.dumps([receipt.document for receipt in issued], indent=2))
        for receipt in issued:
            if "fault" in receipt.document["files"]:
                raise Conflict(f"{receipt.document['files']['fault']} `serve` tries again in the next window.")
        self.say(
            f"The files were rewritten. Final receipts: {len(issued):,}."
            if issued
            else "No erasure waits for a rewrite."
        )

    def _preview(self, target: Tenant, found: lookup.PersonCandidates, *, all_apps: bool) -> str:
        if not found.matches:
            return person_options.format_advice(found)
        needs_choice = len(found.best) > 1 and not (all_apps and found.one_in_each_app)
        advice = person_options.format_advice(found) if needs_choice else "To erase this, pass --yes."
        self.say(f"Nothing was erased. {advice}")
        return "\n".join(_format_match(match, found) for match in targets.preview_people(COMMAND, target, found.best))


def _format_match(match: targets.PersonMatch, found: lookup.PersonCandidates) -> str:
    counts = {"Memories and records": f"{'' if match.memories.exact else 'at least '}{match.memories.value:,}"}
    counts |= {label: f"{count:,}" for label, count in match.others.items()}
    notes = [f"A legal hold stands, so it cannot be erased: {hold.reference}" for hold in match.holds]
    lines = [*(f"{label}: {count}" for label, count in counts.items()), *notes, *filter(None, [match.fault])]
    if compose(match.person.user_id) != compose(found.text):
        lines.insert(0, f"Id: {match.person.user_id!r}")
    return "\n  ".join([person_options.format_place(match.person), *lines])
