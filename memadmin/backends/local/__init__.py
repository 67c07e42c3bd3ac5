"""The store in memadmin's own database."""
