"""Least exposure: where a tenant masks, support and viewers read only the people whom they have opened."""
