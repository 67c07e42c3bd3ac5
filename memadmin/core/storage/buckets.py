"""Files in an S3 bucket. Where versioning is on, a plain delete only hides a file, so its versions are deleted too.

Import this module only where a bucket is configured, since its libraries are an extra.
"""

from contextlib import suppress

from botocore.exceptions import ClientError  # type: ignore[import-untyped]
from storages.backends.s3 import S3Storage  # type: ignore[import-untyped]


class BucketStorage(S3Storage):
    def delete(self, name: str) -> None:
        super().delete(name)
        with suppress(ClientError):  # The key may not be allowed to. An erasure tries again, and says so.
            self._delete_versions(f"{self.location}/{name}")

    def delete_old_versions(self) -> None:
        """Leave only the files that are there now. Raise boto3's error if old versions may remain."""
        try:
            self._delete_versions(f"{self.location}/")
        except ClientError:
            if self._is_versioned():
                raise

    def _delete_versions(self, prefix: str) -> None:
        client = self.connection.meta.client
        pages = list(client.get_paginator("list_object_versions").paginate(Bucket=self.bucket_name, Prefix=prefix))
        versions = [version for page in pages for version in page.get("Versions", [])]
        live = {version["Key"] for version in versions if version["IsLatest"]}
        old = [version for version in versions if not version["IsLatest"]]
        markers = [marker for page in pages for marker in page.get("DeleteMarkers", []) if marker["Key"] not in live]
        # Markers go last, since taking one away would bring back the version under it.
        for version in (*old, *markers):
            client.delete_object(Bucket=self.bucket_name, Key=version["Key"], VersionId=version["VersionId"])

    def _is_versioned(self) -> bool:
        """Find out by whether a delete leaves a delete marker. Asking outright takes a permission of its own."""
        probe = self.bucket.Object(f"{self.location}/versioning-check")
        probe.put(Body=b"")
        return bool(probe.delete().get("DeleteMarker"))
