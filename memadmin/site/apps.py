"""Adds this package's checks to those that a write must pass."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "memadmin.site"

    def ready(self) -> None:
        from memadmin.site.partners import deleting  # noqa: F401  It registers its check.
