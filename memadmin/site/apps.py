"""The app's configuration."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        """Import the modules that register a system check, a listener or a survey's reader."""
        from memadmin.site import checks  # noqa: F401
        from memadmin.site.backup import delete_alls  # noqa: F401
        from memadmin.site.partners import census  # noqa: F401
