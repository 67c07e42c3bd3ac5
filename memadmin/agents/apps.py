from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "memadmin.agents"

    def ready(self) -> None:
        """Import the modules that register a job handler, a write check or a listener."""
        from memadmin.agents.extraction import backlog, jobs  # noqa: F401
        from memadmin.agents.keys import rate_limits  # noqa: F401
        from memadmin.agents.usage import activity  # noqa: F401
