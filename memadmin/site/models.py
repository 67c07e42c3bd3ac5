"""Django looks for models only here. Each lives with its feature."""

from memadmin.site.backup.models import Decision  # noqa: F401
from memadmin.site.partners.models import Census  # noqa: F401
