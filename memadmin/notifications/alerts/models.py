"""Alerts, open and cleared."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils import timezone

from memadmin.agents.models import Agent
from memadmin.core.access import Permission
from memadmin.core.times import to_iso
from memadmin.tenants.models import Tenant


class AlertKind(models.TextChoices):
    FAILING_CALLS = "failing_calls", "Calls are failing"
    EMPTY_RECALLS = "empty_recalls", "Recalls come back empty"
    SILENCE = "silence", "A busy agent has gone silent"
    JUNK = "junk", "A burst of junk"
    DELETES = "deletes", "A burst of deletes"
    QUOTA = "quota", "A quota is nearly spent"
    KEY_EXPIRING = "key_expiring", "A key is about to expire"
    TOKEN_EXPIRING = "token_expiring", "A service token is about to expire"
    BACKEND = "backend", "The backend is failing"
    EXTRACTOR = "extractor", "The extractor is failing"
    REQUEST_DUE = "request_due", "A privacy request needs an answer"
    CHAIN_BROKEN = "chain_broken", "The audit log is broken"
    WEBHOOK_PAUSED = "webhook_paused", "A webhook was paused"


# Who sees an alert, and is mailed.
AUDIENCES: dict[str, Permission] = dict.fromkeys(AlertKind, Permission.DEVELOP) | {
    AlertKind.TOKEN_EXPIRING: Permission.MANAGE,
    AlertKind.REQUEST_DUE: Permission.PRIVACY,
    AlertKind.CHAIN_BROKEN: Permission.AUDIT,
}


@dataclass(frozen=True)
class Symptom:
    """What a rule sees now. An alert is open for as long as its symptom is seen."""

    kind: AlertKind
    subject: str  # With the kind, it says which alert this is.
    tenant: Tenant | None
    summary: str
    agent: Agent | None = None
    since: datetime | None = None


class Alert(models.Model):
    LIFETIME = timedelta(days=30)  # Once it has cleared.

    kind = models.CharField(max_length=20, choices=AlertKind)
    subject = models.CharField(max_length=60)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="+")  # None is the installation.
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+")
    summary = models.TextField()
    since = models.DateTimeField()  # When its cause began.
    raised_at = models.DateTimeField(default=timezone.now)
    calm_since = models.DateTimeField(null=True)  # Its symptom has gone, but may come straight back.
    cleared_at = models.DateTimeField(null=True, db_index=True)
    mail_at = models.DateTimeField(null=True, db_index=True)  # None once its mails have been sent.

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["kind", "subject"], condition=models.Q(cleared_at=None), name="one_open_alert"
            )
        ]

    @property
    def title(self) -> str:
        return f"{self.get_kind_display()}: {self.agent.name}" if self.agent else self.get_kind_display()

    def to_data(self) -> dict[str, Any]:
        """Return it as other systems get it."""
        return {
            "id": self.pk,
            "kind": self.kind,
            "title": self.title,
            "summary": self.summary,
            "tenant": self.tenant.path if self.tenant else None,
            "agent": self.agent.name if self.agent else None,
            "raised_at": to_iso(self.raised_at),
            "cleared_at": to_iso(self.cleared_at) if self.cleared_at else None,
        }
