"""Stores the append-only event chains behind the audit log."""
