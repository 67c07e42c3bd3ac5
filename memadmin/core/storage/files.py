"""Configures Django's storages for uploads and exports, and lists their files."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import Storage

from memadmin.core.limits import KIB


def build_storage_settings(place: str, name: str) -> dict[str, Any]:
    """Return an entry for STORAGES, at `name` under a folder's path or under s3://bucket/prefix."""
    if Path(place).is_absolute():
        private = {"file_permissions_mode": 0o600, "directory_permissions_mode": 0o700}
        options = {"location": Path(place, name), **private}
        return {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": options}
    bucket = re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]+)((/[\w.-]+)*)/?", place)
    if not bucket:
        raise ImproperlyConfigured("Write MEMADMIN_FILES as a folder's absolute path, or like s3://bucket/prefix.")
    if not (find_spec("storages") and find_spec("boto3")):
        raise ImproperlyConfigured("MEMADMIN_FILES names a bucket, so install memadmin with its `s3` extra.")
    # Without a size, a file that is being read would be loaded into memory whole.
    options = {"bucket_name": bucket[1], "location": f"{bucket[2]}/{name}".lstrip("/"), "max_memory_size": KIB * KIB}
    return {"BACKEND": "memadmin.core.storage.buckets.BucketStorage", "OPTIONS": options}


def list_file_names(storage: Storage) -> list[str]:
    try:
        return storage.listdir("")[1]
    except FileNotFoundError:  # A folder is made with its first file.
        return []
