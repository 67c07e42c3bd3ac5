from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memadmin.memories"

    def ready(self) -> None:
        """Import the modules that register a job handler, a listener or a survey's reader."""
        from memadmin.memories import people_index  # noqa: F401
        from memadmin.memories.transfer import copy_jobs, uploads  # noqa: F401
        from memadmin.memories.write import bulk, expiry, supersessions  # noqa: F401
