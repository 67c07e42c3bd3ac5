"""Runs imports from the dashboard: the file is kept, checked, previewed, imported as a job, and then deleted."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, date, time, timedelta
from itertools import islice
from pathlib import PurePath
from typing import IO

from django.core.files.base import ContentFile, File
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound, Problem, TooLarge
from memadmin.core.jobs import job_handler
from memadmin.core.storage.files import list_file_names
from memadmin.core.storage.locations import get_storage_location
from memadmin.core.templatetags.ui import local
from memadmin.memories.terms import Terms
from memadmin.memories.transfer import imports, langgraph
from memadmin.memories.transfer.formats import SUFFIXES, ImportFile
from memadmin.memories.transfer.models import DateOrder, Upload, upload_storage
from memadmin.people.data_registry import DataSubject
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import get_access, select_accessible_tenants
from memadmin.tenants.tree import require_not_deleted, require_project_or_app

State = Upload.State

SAMPLE_SIZE = 5
LIFETIME = timedelta(days=1)
LIMIT = f"{limits.UPLOAD_BYTES // limits.KIB**2} MiB"
OVER_THE_LIMIT = f"The file is over the limit of {LIMIT}. Split it, or ask whoever runs this service to import it."
WITHDRAWN = "The file was deleted, since it may have named a person who has been erased. Upload it again."
_DISCARDED = "The import was discarded."
_CHECKED_AT_ONCE = 256 * limits.KIB


@dataclass(frozen=True)
class UploadPreview:
    check: imports.ImportCheck
    unit: str
    notes: list[str]
    sample: list[Memory]

    @property
    def dated_sample(self) -> list[tuple[Memory, date]]:
        """Return each memory of the sample with the date to show.

        A date with no time is stored as midnight in UTC, which further west is still the day before.
        """
        dated = []
        for memory in self.sample:
            moment = memory.created_at.astimezone(UTC)
            dated.append((memory, moment.date() if moment.time() == time.min else local(moment).date()))
        return dated

    @property
    def needs_namespaces(self) -> bool:
        return langgraph.ADVICE in self.notes

    @property
    def others(self) -> int:
        return self.check.ready - len(self.sample)

    @property
    def unlisted(self) -> int:
        return self.check.bad - len(self.check.problems)


def receive_file(access: Access, staff: Staff, tenant: Tenant, file: File) -> Upload:
    """Keep a file, and start to check it. No memory is stored yet."""
    access.require(Permission.IMPORT, tenant.parts)
    require_project_or_app(tenant)
    if file.size > limits.UPLOAD_BYTES:
        raise TooLarge(OVER_THE_LIMIT, field="file")
    suffix = PurePath(file.name or "").suffix.lower()  # The rest of its name may be a person's.
    name = upload_storage().save(uuid.uuid4().hex + (suffix if suffix in SUFFIXES else ""), file)
    try:
        with locked(tenant.lock_path):
            require_not_deleted(tenant)
            upload = Upload.objects.create(staff=staff, tenant=tenant, file=name, place=get_storage_location())
    except Conflict:
        upload_storage().delete(name)
        raise
    _launch(upload)
    return upload


def get_upload(access: Access, staff: Staff, pk: int) -> Upload:
    tenants = select_accessible_tenants(access, Permission.IMPORT)
    upload = Upload.objects.filter(staff=staff, tenant__in=tenants, pk=pk).first()
    if upload:
        return upload
    raise NotFound("There is no such import of yours. One that has ended, or was left, is cleared after a day.")


def list_recent(access: Access, staff: Staff) -> list[Upload]:
    uploads = Upload.objects.filter(staff=staff, tenant__in=select_accessible_tenants(access, Permission.IMPORT))
    return list(uploads.select_related("tenant").order_by("-pk")[:10])


def build_preview(access: Access, upload: Upload) -> UploadPreview:
    access.require(Permission.IMPORT, upload.tenant.parts)
    upload.require_stored_here()
    with _open_file(upload.report.name) as file:
        report = json.load(file)
    first = islice(imports.read_rows(upload.tenant, _get_import_file(upload)), limits.CHUNK)
    sample = imports.list_storable(first)[:SAMPLE_SIZE]
    return UploadPreview(imports.ImportCheck(**report["check"]), report["unit"], report["notes"], sample)


def check_again(access: Access, upload: Upload, *, date_order: str) -> None:
    access.require(Permission.IMPORT, upload.tenant.parts)
    if date_order not in DateOrder.values:
        raise Invalid("Choose whether the day or the month comes first.")
    _run_again(upload, date_order=date_order, total=0)


def set_namespaces(access: Access, upload: Upload, patterns: list[str]) -> None:
    """Check the file again, with these patterns to say whose its LangGraph items are."""
    access.require(Permission.IMPORT, upload.tenant.parts)
    _run_again(upload, namespaces=langgraph.clean_patterns(patterns), total=0)


def confirm(access: Access, upload: Upload, *, skip_bad: bool) -> None:
    """Store the rows of a file that has been checked. Confirming twice does nothing."""
    if not upload.awaits_confirmation:
        return
    if build_preview(access, upload).check.bad and not skip_bad:
        raise Invalid("The file has bad rows, so nothing was stored. Mend them, or choose to skip them.")
    _run_again(upload, confirmed=True)


def retry(access: Access, upload: Upload) -> None:
    """Resume a failed import from where it stopped."""
    access.require(Permission.IMPORT, upload.tenant.parts)
    if upload.state == State.FAILED and upload.file:
        _launch(upload)


def discard(access: Access, upload: Upload) -> None:
    access.require(Permission.IMPORT, upload.tenant.parts)
    row = Upload.objects.filter(pk=upload.pk)
    if not row.exclude(state=State.RUNNING).update(state=State.FAILED, error=_DISCARDED):
        raise Conflict("This import is running. Wait for it to end.")
    _delete_files(upload)
    row.delete()


@job_handler(Upload)
def run_upload(upload: Upload) -> Iterator[int]:
    if upload.file:  # A worker may have died between deleting it and saying that the job was done.
        upload.require_stored_here()
        yield from _store_file(upload) if upload.confirmed else _check_file(upload)


def delete_abandoned_uploads() -> None:
    """Clear what was uploaded over a day ago and is not running, and any file that has lost its row."""
    storage = upload_storage()
    cutoff = timezone.now() - LIFETIME
    delete_unlocked(Upload.objects.filter(created_at__lt=cutoff).exclude(state=State.RUNNING))
    kept = {name for names in Upload.objects.values_list("file", "report") for name in names}
    for name in list_file_names(storage):
        if name not in kept and storage.get_modified_time(name) < timezone.now() - timedelta(minutes=10):
            storage.delete(name)


def delete_unreachable() -> int:
    """Delete the uploads whose files are on another machine, and return how many.

    `delete_abandoned_uploads` deletes the files on the machine that has them.
    """
    lost = [upload.pk for upload in Upload.objects.all() if upload.is_stored_elsewhere]
    return Upload.objects.filter(pk__in=lost).delete()[0]


def find_mentioning(subject: DataSubject) -> QuerySet[Upload]:
    """Return the waiting uploads in these people's tenants that contain one of their ids, or cannot be read."""
    found = []
    for upload in Upload.objects.exclude(file="").select_related("tenant__parent__parent"):
        target = upload.tenant.scope
        ids = [person.user_id for person in subject.people if target.contains(person.project_id, person.app_id)]
        in_scope = any(scope.contains(target.project_id, upload.tenant.app_id) for scope in subject.scopes)
        if in_scope or _contains_ids(upload, ids):
            found.append(upload.pk)
    return Upload.objects.filter(pk__in=found)


def withdraw(uploads: QuerySet[Upload]) -> None:
    for upload in uploads:
        _delete_files(upload)
    uploads.update(state=State.FAILED, leased_until=None, error=WITHDRAWN)


def _contains_ids(upload: Upload, ids: list[str]) -> bool:
    if not ids:
        return False
    upload.require_stored_here()
    terms = Terms(ids)
    source = _get_import_file(upload)
    try:
        in_rows = any(isinstance(row, Problem) or terms.occur_in(row) for _, row in source.read_rows())
        return in_rows or any(map(terms.occur_in, source.read_texts()))
    except NotFound:  # Its import has just ended.
        return False
    except Problem:
        return True


def _check_file(upload: Upload) -> Iterator[int]:
    source = _get_import_file(upload)
    check = imports.ImportCheck()
    try:
        for lines in chunks(imports.read_rows(upload.tenant, source)):
            imports.check_rows(lines, check)
            yield check.good + check.bad
    except Problem:
        _delete_files(upload)  # It cannot be read, and trying again would not change that.
        raise
    report = json.dumps({"check": asdict(check), "unit": source.unit, "notes": source.notes})
    if upload.report:
        upload_storage().delete(upload.report.name)
    name = upload_storage().save(uuid.uuid4().hex, ContentFile(report))
    upload.save_progress(report=name, total=check.good + check.bad)


def _store_file(upload: Upload) -> Iterator[int]:
    counts = imports.ImportCounts(**upload.tally)
    position = upload.position
    # With no row left, an earlier try may have deleted the file.
    rest = imports.read_rows(upload.tenant, _get_import_file(upload), skip=position) if position < upload.total else ()
    for lines in chunks(rest, _get_step_size(upload)):
        # Read afresh for each chunk, so that taking a role away stops the work too.
        imports.store_rows(get_access(Staff.objects.get(pk=upload.staff_id)), upload.tenant, lines, counts)
        position += len(lines)
        upload.save_progress(tally=asdict(counts), position=position)  # Together, so that no row is counted twice.
        yield position
    _delete_files(upload)


def _run_again(upload: Upload, **fields: object) -> None:
    checked = Upload.objects.filter(pk=upload.pk, state=State.DONE, confirmed=False)
    if checked.update(state=State.DRAFT, position=0, **fields):
        upload.refresh_from_db()
        _launch(upload)


def _launch(upload: Upload) -> None:
    if upload.confirmed:
        quick = upload.total <= (1 if upload.tenant.project.remote else limits.CHUNK)
    else:
        quick = _get_import_file(upload).measure_unpacked_size() <= _CHECKED_AT_ONCE
    upload.start()
    if quick:  # Running it here is faster than waiting for a worker.
        upload.run()
        upload.refresh_from_db()


def _get_step_size(upload: Upload) -> int:
    """Return how many rows to store at once. At Mem0 it is one, so that an outage leaves no row uncounted."""
    return 1 if upload.tenant.project.remote else limits.WRITE_CHUNK


def _get_import_file(upload: Upload) -> ImportFile:
    name = upload.file.name
    return ImportFile(name, lambda: _open_file(name), upload.date_order, upload.namespaces)


def _open_file(name: str) -> IO[bytes]:
    try:
        return upload_storage().open(name)
    except FileNotFoundError:
        raise NotFound("The uploaded file is no longer there. Upload it again.") from None


def _delete_files(upload: Upload) -> None:
    """Delete an upload's files. The row names them until they are gone, or an erasure would not know to look."""
    upload.require_stored_here()
    for file in filter(None, (upload.report, upload.file)):
        upload_storage().delete(file.name)
    Upload.objects.filter(pk=upload.pk).update(file="", report="", namespaces=[])
