"""Adds this package's check of a deployment, and its part in a delete-all."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        from memadmin.site import checks  # noqa: F401  It registers itself.
        from memadmin.site.backup import delete_alls  # noqa: F401  So do these.
        from memadmin.site.partners import census  # noqa: F401
