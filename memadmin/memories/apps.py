"""The app's configuration."""

from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memadmin.memories"

    def ready(self) -> None:
        """Import the modules that register a job handler, a listener or a survey's reader."""
        from memadmin.memories import bulk, pruning, subjects  # noqa: F401
        from memadmin.memories.transfer import copies, uploads  # noqa: F401
