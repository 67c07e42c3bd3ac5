"""Django looks for models only here. Each lives with its feature."""

from memadmin.privacy.access.models import AccessExport  # noqa: F401
from memadmin.privacy.desk.models import ApprovalRule, Request  # noqa: F401
from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt  # noqa: F401
from memadmin.privacy.retention.models import RetentionRule, RetentionRun  # noqa: F401
