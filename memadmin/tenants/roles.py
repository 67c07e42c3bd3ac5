"""What each role may do."""

from django.db import models

from memadmin.core.access import Permission


class Role(models.TextChoices):
    VIEWER = "viewer"
    SUPPORT = "support"
    DEVELOPER = "developer"
    AUDITOR = "auditor"
    PRIVACY = "privacy"
    ADMIN = "admin"
    OPERATOR = "operator"  # An admin of the whole installation, who alone creates orgs.


_SUPPORT = frozenset({Permission.READ, Permission.WRITE, Permission.DELETE, Permission.PURGE, Permission.REQUEST})

PERMISSIONS: dict[str, frozenset[Permission]] = {
    Role.VIEWER: frozenset({Permission.READ}),
    Role.SUPPORT: _SUPPORT,
    Role.DEVELOPER: frozenset({Permission.READ, Permission.DEVELOP, Permission.SUBSCRIBE, Permission.MONITOR}),
    Role.AUDITOR: frozenset({Permission.AUDIT, Permission.MONITOR}),
    Role.PRIVACY: _SUPPORT | {Permission.EXPORT, Permission.AUDIT, Permission.PRIVACY, Permission.MONITOR},
    Role.ADMIN: frozenset(Permission),
    Role.OPERATOR: frozenset(Permission),
}

SUMMARIES: dict[str, str] = {
    Role.VIEWER: "Reads memories and people.",
    Role.SUPPORT: "Reads, corrects and deletes memories, and raises privacy requests.",
    Role.DEVELOPER: "Reads memories and traces, and manages agents, keys and webhooks.",
    Role.AUDITOR: "Reads the audit log, receipts and evidence, but no memory text.",
    Role.PRIVACY: "Does all that support does, exports, erases, and reads the audit log.",
    Role.ADMIN: "Does all of it, and manages staff, keys and settings.",
    Role.OPERATOR: "Is an admin of every tenant, and creates orgs.",
}
