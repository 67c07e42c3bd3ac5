"""Adds this package's checks: one that a write must pass, and one for a deployment."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        from memadmin.site import checks  # noqa: F401  Each registers its check.
        from memadmin.site.partners import deleting  # noqa: F401
