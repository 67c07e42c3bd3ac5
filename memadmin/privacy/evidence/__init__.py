"""The evidence pack: what an auditor needs about a tenant and a period, in one signed ZIP."""
