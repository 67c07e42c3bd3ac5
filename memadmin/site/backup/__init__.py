"""Backups, their restore, and the ledger of what a restore must not undo."""
