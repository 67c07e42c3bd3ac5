"""Django looks for models only here. Each lives with its feature."""

from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt  # noqa: F401
