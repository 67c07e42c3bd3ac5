"""Everything that the audit log can say happened."""

from django.db import models


class Action(models.TextChoices):
    MEMORY_ADDED = "memory.added", "Added"
    MEMORY_IMPORTED = "memory.imported", "Imported"
    MEMORY_UPDATED = "memory.updated", "Updated"
    MEMORY_CORRECTED = "memory.corrected", "Corrected"
    MEMORY_REVERTED = "memory.reverted", "Went back to a revision"
    MEMORY_TAGGED = "memory.tagged", "Tagged"
    MEMORY_UNTAGGED = "memory.untagged", "Removed a tag"
    MEMORY_DELETED = "memory.deleted", "Deleted"
    MEMORY_RESTORED = "memory.restored", "Restored"
    MEMORY_PURGED = "memory.purged", "Deleted for good"
    MEMORY_RATED = "memory.rated", "Gave feedback"
    MEMORY_EXPORTED = "memory.exported", "Exported"
    MEMORY_LISTED = "memory.listed", "Listed"
    MEMORY_SEARCHED = "memory.searched", "Searched"
    MEMORY_VIEWED = "memory.viewed", "Viewed"
    PERSON_LISTED = "person.listed", "Listed people"
    PERSON_VIEWED = "person.viewed", "Viewed a person"
    PERSON_UPDATED = "person.updated", "Changed a person's details"
    TENANT_ADDED = "tenant.added", "Created a tenant"
    TENANT_UPDATED = "tenant.updated", "Changed a tenant's settings"
    BACKEND_CONNECTED = "backend.connected", "Connected a backend"
    EXTRACTOR_SAVED = "extractor.saved", "Changed the extractor"
    STAFF_GRANTED = "staff.granted", "Granted a role"
    STAFF_REMOVED = "staff.removed", "Removed a role"
    STAFF_LINK_ISSUED = "staff.link_issued", "Issued a sign-in link"
    STAFF_SIGNED_IN = "staff.signed_in", "Signed in"
    STAFF_SIGNED_OUT = "staff.signed_out", "Signed out"
    STAFF_PASSWORD_SET = "staff.password_set", "Set a password"
    AGENT_SAVED = "agent.saved", "Saved an agent"
    KEY_ISSUED = "key.issued", "Issued a key"
    KEY_ROTATED = "key.rotated", "Rotated a key"
    KEY_REVOKED = "key.revoked", "Revoked a key"
    REQUEST_REFUSED = "request.refused", "Was refused"
    AUDIT_VIEWED = "audit.viewed", "Viewed the audit log"
    AUDIT_EXPORTED = "audit.exported", "Exported the audit log"
    AUDIT_VERIFIED = "audit.verified", "Verified the audit log"


def action_choices() -> list[tuple[str, str]]:
    """For model fields. As a function, it spares a migration for each new action."""
    return [(action.value, str(action.label)) for action in Action]
