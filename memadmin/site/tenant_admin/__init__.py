"""The Tenants section: how each tenant is doing, a new partner from start to first memory, and deletion."""
