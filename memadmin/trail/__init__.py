"""The append-only event chains behind the audit log."""
