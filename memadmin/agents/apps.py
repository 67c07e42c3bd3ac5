"""Adds this package's checks to those that a write must pass."""

from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "memadmin.agents"

    def ready(self) -> None:
        from memadmin.agents import activity, quota  # noqa: F401  They register an observer and a check.
        from memadmin.agents.extraction import cancelling  # noqa: F401  It registers its sweeper.
