from django.apps import AppConfig


class InsightsConfig(AppConfig):
    name = "memadmin.insights"

    def ready(self) -> None:
        """Import the modules that register a job handler, a write check, a listener or a survey's reader."""
        from memadmin.insights.corrections import copies, retractions, withheld_writes  # noqa: F401
        from memadmin.insights.overview import rollups  # noqa: F401
        from memadmin.insights.review import outdating, queue, rules, scans  # noqa: F401
        from memadmin.insights.surveys import schedule  # noqa: F401
        from memadmin.insights.undo import rollbacks  # noqa: F401
