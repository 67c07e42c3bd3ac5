"""Describes why staff changed a memory."""

from dataclasses import dataclass

from django.db import models

from memadmin.core.errors import Invalid
from memadmin.core.validation import REFERENCE, clean_text


class ReasonCode(models.TextChoices):
    WRONG = "wrong", "It was wrong"
    OUTDATED = "outdated", "It was out of date"
    REQUESTED = "requested", "The person asked"
    DUPLICATE = "duplicate", "It was a duplicate"
    SENSITIVE = "sensitive", "It was too sensitive"
    OTHER = "other", "Another reason"


@dataclass(frozen=True)
class Reason:
    """Says why a memory changed. The audit log gets the code and ticket, but not the note, which may be personal."""

    code: str = ""
    ticket: str = ""
    note: str = ""
    retract: bool = False  # Staff chose "this was untrue, so keep agents from storing it again".

    def __post_init__(self) -> None:
        if self.code and self.code not in ReasonCode.values:
            raise Invalid(f"The reason must be one of {', '.join(ReasonCode.values)}.", field="reason")
        if self.ticket and not REFERENCE.fullmatch(self.ticket):
            rule = "A ticket is a reference with a number and no spaces, such as SUP-1042."
            raise Invalid(f"{rule} Put anything else in the note.", field="ticket")
        if self.note:
            clean_text(self.note, "note")


NO_REASON = Reason()
UNTRUE = Reason(ReasonCode.WRONG, retract=True)  # The button "Retract as wrong" gives this reason.
