"""Adds this package's check of a deployment."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        from memadmin.site import checks  # noqa: F401  It registers itself.
