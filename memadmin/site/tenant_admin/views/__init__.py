"""The pages of the Tenants section."""
