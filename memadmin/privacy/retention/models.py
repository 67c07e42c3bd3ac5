"""A retention rule, and each time that it ran."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from memadmin.backends.memory import MEMORY_CLASSES
from memadmin.backends.special_categories import ANY_SPECIAL, SPECIAL_CATEGORIES, SPECIAL_CHOICES
from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.tenants.models import Tenant

_DAYS = [MinValueValidator(1), MaxValueValidator(36500)]


class RetentionRule(models.Model):
    """A memory goes when it meets every condition. A rule is never edited, so its runs say what they applied."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")  # A project or an app.
    memory_class = models.CharField(max_length=20, blank=True, choices=[(name, name) for name in MEMORY_CLASSES])
    category = models.CharField(max_length=ID_LENGTH, blank=True)
    special_category = models.CharField(max_length=20, blank=True, choices=SPECIAL_CHOICES)
    age_days = models.PositiveIntegerField(null=True, blank=True, validators=_DAYS)
    idle_days = models.PositiveIntegerField(null=True, blank=True, validators=_DAYS)  # Since its run's last write.
    created_at = models.DateTimeField(default=timezone.now)
    removed_at = models.DateTimeField(null=True, blank=True)

    @property
    def last_run(self) -> "RetentionRun | None":
        """Return the latest run. Only the rules from `rules.list_rules` have this."""
        return next(iter(vars(self)["latest"]), None)

    @property
    def reference(self) -> str:
        """Return the rule's name in the trash and in the audit log."""
        return f"RULE-{self.pk}"

    @property
    def conditions(self) -> str:
        parts = [
            self.memory_class and f"of the class {self.memory_class}",
            self.category and f"in the category “{self.category}”",
            self.special_category and _describe_special(self.special_category),
            self.age_days and f"older than {_format_days(self.age_days)}",
            self.idle_days and f"whose run has had no write for {_format_days(self.idle_days)}",
        ]
        return "Memories " + ", ".join(part for part in parts if part)


class RetentionRun(Job):
    class Flag(models.TextChoices):
        NO_MATCH = "no_match", "Matches nothing, at any age. Check its conditions."
        NOT_YET = "not_yet", "Nothing is old enough yet."

    rule = models.ForeignKey(RetentionRule, models.PROTECT, related_name="runs")
    actor = models.CharField(max_length=40)
    actor_label = models.CharField(max_length=ID_LENGTH)
    deleted = models.PositiveIntegerField(default=0)
    held = models.PositiveIntegerField(default=0)  # Passed by, because of a legal hold.
    flag = models.CharField(max_length=10, choices=Flag, blank=True)
    finished_at = models.DateTimeField(null=True)

    owner_lookup = "rule__tenant__path"

    @property
    def result(self) -> str:
        if self.flag:
            return self.get_flag_display()
        held = f" Legal holds kept {self.held:,}." if self.held else ""
        return f"Moved {self.deleted:,} to the trash.{held} {self.error}".strip()


def _format_days(count: int) -> str:
    return "1 day" if count == 1 else f"{count:,} days"


def _describe_special(name: str) -> str:
    return "in any special category" if name == ANY_SPECIAL else f"labelled “{SPECIAL_CATEGORIES[name]}”"
