from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        """Import the modules that register a system check, a listener or a survey's reader."""
        from memadmin.site import checks  # noqa: F401
        from memadmin.site.backup.ledger import delete_alls  # noqa: F401
        from memadmin.site.tenant_admin import counts  # noqa: F401
