"""Agents' API keys, with their rate limits and quotas."""
