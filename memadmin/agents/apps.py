"""Tells the packages below what this one keeps about their memories."""

from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "memadmin.agents"

    def ready(self) -> None:
        from memadmin.agents import quota  # noqa: F401  It registers its check.
        from memadmin.agents.extraction import sources
        from memadmin.memories import trash

        trash.BEFORE_PURGE.append(sources.release)
