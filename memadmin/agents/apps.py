"""The app's configuration."""

from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "memadmin.agents"

    def ready(self) -> None:
        """Import the modules that register a job handler, a write check or a listener."""
        from memadmin.agents import activity, quota  # noqa: F401
        from memadmin.agents.extraction import cancelling, drawing  # noqa: F401
