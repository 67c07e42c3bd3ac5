"""What `check --deploy` tries beyond Django's own checks."""

from typing import Any

from django.conf import settings
from django.core import checks
from django.core.files.base import ContentFile
from django.core.files.storage import storages

from memadmin.core.outages import detect_outage
from memadmin.core.storage.files import list_file_names


@checks.register(checks.Tags.files, deploy=True)
def check_bucket(**_: Any) -> list[checks.CheckMessage]:
    if settings.FILES.startswith("s3://"):
        storage = storages["uploads"]
        try:
            list_file_names(storage)
            name = storage.save("check", ContentFile(b""))
            storage.open(name).close()
            storage.delete(name)
        except Exception as error:
            cause = detect_outage(error)
            if not cause:
                raise
            return [checks.Error(str(cause), id="memadmin.E001")]
    return []
