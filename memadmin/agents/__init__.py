"""Agents: their keys, profiles and usage, and what is made of the messages and filters that they send."""
