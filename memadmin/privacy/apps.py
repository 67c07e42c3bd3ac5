from django.apps import AppConfig


class PrivacyConfig(AppConfig):
    name = "memadmin.privacy"

    def ready(self) -> None:
        """Import the modules that register a job handler, a hook or a survey's reader."""
        from memadmin.privacy.access import exports  # noqa: F401
        from memadmin.privacy.erasure import cleanup, removal, rewrites  # noqa: F401
        from memadmin.privacy.portal import visits  # noqa: F401
        from memadmin.privacy.retention import runs  # noqa: F401
