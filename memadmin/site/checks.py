"""What `check --deploy` tries beyond Django's own checks."""

from typing import Any

from django.conf import settings
from django.core import checks
from django.core.files.base import ContentFile
from django.core.files.storage import storages

from memadmin.core.outages import outage
from memadmin.core.storage.files import names_in


@checks.register(checks.Tags.files, deploy=True)
def bucket_works(**_: Any) -> list[checks.CheckMessage]:
    if settings.FILES.startswith("s3://"):
        storage = storages["uploads"]
        try:
            names_in(storage)
            name = storage.save("check", ContentFile(b""))
            storage.open(name).close()
            storage.delete(name)
        except Exception as error:
            cause = outage(error)
            if not cause:
                raise
            return [checks.Error(str(cause), id="memadmin.E001")]
    return []
