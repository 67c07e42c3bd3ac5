"""Django looks for models only here. Each lives with its feature."""

from memadmin.notifications.alerts.models import Alert
from memadmin.notifications.webhooks.models import Delivery, Endpoint

__all__ = ["Alert", "Delivery", "Endpoint"]
