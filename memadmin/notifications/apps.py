from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "memadmin.notifications"

    def ready(self) -> None:
        """Import the modules that register a listener, a hook or a consumer."""
        from memadmin.notifications.alerts import counting  # noqa: F401
        from memadmin.notifications.webhooks import events  # noqa: F401
