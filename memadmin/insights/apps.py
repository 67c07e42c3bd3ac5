"""Adds this package's checks to those that a write must pass."""

from django.apps import AppConfig


class InsightsConfig(AppConfig):
    name = "memadmin.insights"

    def ready(self) -> None:
        from memadmin.insights.corrections import copies, held, screening  # noqa: F401  These register their checks.
        from memadmin.insights.overview import counting  # noqa: F401  These register readers of a survey too.
        from memadmin.insights.review import rules, scanning  # noqa: F401
        from memadmin.memories import pruning, subjects  # noqa: F401
        from memadmin.privacy.retention import triage  # noqa: F401
