"""A privacy request, its legal deadline, and an org's rule for approving requests."""

from datetime import date, timedelta

from dateutil.relativedelta import relativedelta
from dateutil.rrule import DAILY, rrule
from django.db import models
from django.utils import timezone

from memadmin.core.access import THE_PERSON
from memadmin.core.limits import ID_LENGTH
from memadmin.privacy.erasure.models import Erasure
from memadmin.tenants.models import Staff, Tenant

SOON = timedelta(days=7)


class Law(models.TextChoices):
    GDPR = "gdpr", "GDPR"
    CCPA = "ccpa", "CCPA"


# The usual period, and the extended one. Both count from the day of receipt, so a short month is not lost twice.
_PERIODS: dict[str, tuple[relativedelta, relativedelta]] = {
    Law.GDPR: (relativedelta(months=1), relativedelta(months=3)),
    Law.CCPA: (relativedelta(days=45), relativedelta(days=90)),
}


class PrivacyRequest(models.Model):
    """One person's request to a tenant.

    Only the fields in `PERSONAL` store an id or text, and any erasure of the person blanks them. The rest is codes,
    dates, actors as in the audit log, and keyed hashes, so it stays as evidence and an auditor may see it.
    """

    class Kind(models.TextChoices):
        ACCESS = "access", "Access"
        ERASURE = "erasure", "Erasure"
        CORRECTION = "correction", "Correction"
        STOP = "stop", "Stop remembering"

    class State(models.TextChoices):
        RECEIVED = "received", "Identity unchecked"
        VERIFIED = "verified", "Ready"
        RUNNING = "running", "In progress"
        CLOSED = "closed", "Closed"
        DENIED = "denied", "Denied"

    class Denial(models.TextChoices):
        UNVERIFIED = "unverified", "Their identity could not be verified"
        LEGAL_DUTY = "legal_duty", "The law, or a legal claim, requires keeping the data"
        OTHERS_RIGHTS = "others_rights", "It would harm the rights of others"
        EXCESSIVE = "excessive", "It is clearly unfounded or excessive"
        NOT_COVERED = "not_covered", "The law does not apply"
        DUPLICATE = "duplicate", "It repeats another request"
        WITHDRAWN = "withdrawn", "They withdrew it"

    OPEN = (State.RECEIVED, State.VERIFIED, State.RUNNING)
    PERSONAL = ("user_id", "note", "sealed_terms", "personal_reference")

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind)
    law = models.CharField(max_length=10, choices=Law)
    state = models.CharField(max_length=10, choices=State, default=State.RECEIVED)
    people = models.JSONField(default=list)  # The digests of whom it may be about, aliases included.
    chosen = models.JSONField(default=list)  # Their main digests, once staff have said who is meant.
    from_page = models.BooleanField(default=False)  # Raised from a person's page, so no namesake is offered.
    owner = models.ForeignKey(Staff, models.SET_NULL, null=True, related_name="+")

    user_id = models.CharField(max_length=ID_LENGTH, blank=True)  # As it was typed, so it may be an email address.
    note = models.TextField(blank=True)
    sealed_terms = models.TextField(blank=True)  # What to look for in others' memories, encrypted.

    # Its name in the system that it came from. Only one that is plainly a ticket number outlasts an erasure.
    ticket = models.CharField(max_length=40, blank=True)
    personal_reference = models.CharField(max_length=ID_LENGTH, blank=True)
    reference_digest = models.CharField(max_length=32, blank=True, db_index=True)  # Of the tenant and that name.
    terms_digest = models.CharField(max_length=32, blank=True)  # Of what was asked under it, and for whom.

    # It runs by itself in this actor's name, while they may work on it. See `automation`.
    runs_as = models.CharField(max_length=40, blank=True)
    check_at = models.DateTimeField(null=True, db_index=True)  # When the worker next tries that.
    stalled = models.TextField(blank=True)  # Why the last try failed.

    received_on = models.DateField()
    due_on = models.DateField(db_index=True)  # With the extension, if there is one.
    acknowledged_at = models.DateTimeField(null=True)
    extended_at = models.DateTimeField(null=True)
    reminded_on = models.DateField(null=True)

    raised_by = models.CharField(max_length=40)
    raised_at = models.DateTimeField(default=timezone.now)
    verified_by = models.CharField(max_length=40, blank=True)
    verified_at = models.DateTimeField(null=True)
    plan = models.JSONField(default=dict)  # What was ticked: see `plans.RequestPlan`.
    planned_by = models.CharField(max_length=40, blank=True)
    approved_plan = models.CharField(max_length=32, blank=True)  # Its fingerprint at the time.
    approved_by = models.CharField(max_length=40, blank=True)
    approved_at = models.DateTimeField(null=True)
    erasure = models.ForeignKey(Erasure, models.PROTECT, null=True, related_name="requests")
    closed_by = models.CharField(max_length=40, blank=True)  # Or denied.
    closed_at = models.DateTimeField(null=True)
    denial = models.CharField(max_length=20, choices=Denial, blank=True)

    class Meta:
        db_table = "privacy_request"

    def blank(self) -> None:
        self.user_id = self.note = self.sealed_terms = self.personal_reference = ""

    @property
    def reference(self) -> str:
        """Return the request's name in emails, in receipts and in the audit log."""
        return f"REQ-{self.pk}"

    @property
    def from_portal(self) -> bool:
        return self.raised_by == THE_PERSON.ref

    @property
    def outside_reference(self) -> str:
        return self.ticket or self.personal_reference

    @property
    def acknowledge_by(self) -> date | None:
        """Return CCPA's last day to confirm receipt. Holidays count as business days, so it is never too late."""
        if self.law != Law.CCPA:
            return None
        business_days = rrule(DAILY, self.received_on + timedelta(days=1), byweekday=range(5), count=10)
        return list(business_days)[-1].date()

    @property
    def needs_acknowledgement(self) -> bool:
        return self.law == Law.CCPA and self.is_open and not self.acknowledged_at

    @property
    def acknowledgement_overdue(self) -> bool:
        return self.needs_acknowledgement and get_utc_today() > (self.acknowledge_by or date.max)

    @property
    def confirmation(self) -> str:
        """Return what must be typed before an erasure."""
        return self.user_id if self.user_id.isprintable() and self.user_id else self.reference

    @property
    def matched_nobody(self) -> bool:
        """Return whether an officer chose the outcome that nobody is known here under that id."""
        return self.plan.get("nobody", False)

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def days_left(self) -> int:
        return (self.due_on - get_utc_today()).days

    @property
    def overdue(self) -> bool:
        return self.is_open and self.days_left < 0

    @property
    def due_soon(self) -> bool:
        return self.is_open and 0 <= self.days_left <= SOON.days

    @property
    def extendable(self) -> bool:
        """Return whether it can be extended. Both laws want the person told within the first period."""
        return self.is_open and not self.extended_at and not self.overdue

    @property
    def closed_late(self) -> bool:
        return bool(self.closed_at and self.closed_at.date() > self.due_on)

    @property
    def extended_due_on(self) -> date:
        return calculate_due_date(self.law, self.received_on, extended=True)


# What other systems call each kind.
API_KINDS: dict[str, str] = {kind: kind.value for kind in PrivacyRequest.Kind} | {
    PrivacyRequest.Kind.STOP: "stop_remembering"
}


class ApprovalRule(models.Model):
    """While an org has one, a second person must approve each of its requests before it runs."""

    org = models.OneToOneField(Tenant, models.CASCADE, related_name="+")


def get_utc_today() -> date:
    """Return today's date in UTC, so that a request is overdue for every viewer at once."""
    return timezone.now().date()


def calculate_due_date(law: str, received_on: date, *, extended: bool = False) -> date:
    """Return when the law wants a request answered. In a month that has no such day, that is its last day."""
    return received_on + _PERIODS[law][extended]
