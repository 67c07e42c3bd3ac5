"""What memadmin tells other systems and staff by itself: webhooks and alerts."""
