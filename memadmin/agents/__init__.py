"""Agents, their keys, and the API that they call."""
