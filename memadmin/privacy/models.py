"""Django looks for models only here. Each lives with its feature."""

from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt, Rewrite
from memadmin.privacy.portal.models import Visit
from memadmin.privacy.requests.models import ApprovalRule, PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule, RetentionRun

__all__ = [
    "AccessExport",
    "ApprovalRule",
    "CleanUp",
    "Erasure",
    "PrivacyRequest",
    "Receipt",
    "RetentionRule",
    "RetentionRun",
    "Rewrite",
    "Visit",
]
