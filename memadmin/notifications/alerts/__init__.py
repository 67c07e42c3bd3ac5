"""Alerts: the rules that raise and clear them, and how staff hear of them."""
