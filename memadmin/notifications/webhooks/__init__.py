"""Webhooks: their endpoints, their events, and the sending of each delivery."""
