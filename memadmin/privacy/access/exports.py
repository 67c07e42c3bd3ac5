"""Makes an access export, hands it out, and deletes it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from django.core.files.base import File
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.core.access import SYSTEM, Access, Permission, on_behalf_of
from memadmin.core.db.locking import locked, require_locked
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.jobs import job_handler
from memadmin.core.storage.files import list_file_names
from memadmin.core.storage.locations import get_storage_location
from memadmin.memories import audit_events
from memadmin.memories.models import Trashed
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person, Suppression
from memadmin.privacy.access import contents, self_service
from memadmin.privacy.access.files import ExportWriter
from memadmin.privacy.access.models import FORMATS, LIFETIME, AccessExport, export_storage
from memadmin.privacy.requests import anonymization, records
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.brands import appearance
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.trail import chains
from memadmin.trail.actions import Action


def start_export(access: Access, request: PrivacyRequest) -> None:
    """Start an export, which replaces the request's earlier one. Call it inside a transaction."""
    access.require(Permission.EXPORT, request.tenant.parts)
    require_locked(request.tenant.lock_path)
    _require_not_erasing(request.people)
    _delete(request.exports.all())
    actor = {"actor": access.actor.ref, "actor_label": access.actor.label}
    AccessExport.objects.create(request=request, people=_get_chosen_digests(request), **actor).start()


@job_handler(AccessExport)
def write_export(export: AccessExport) -> Iterator[int]:
    """Write the export's files. If the worker is killed, the job starts over."""
    request = export.request
    row = AccessExport.objects.filter(pk=export.pk)
    access = on_behalf_of(export.actor, export.actor_label).within(request.tenant.parts)
    stores = Stores(access, Permission.PRIVACY)  # This also sees what a legal hold keeps from an erasure.
    people = list(directory.select_visible_people(stores).filter(digest__in=_get_chosen_digests(request)))
    handles = list(DataSubject(people).rows(Trashed).values_list("handle", flat=True))
    row.update(handles=handles)
    shown: set[str] = set()  # The memories whose rows a person gets by themselves.

    def narrow(rows: list[dict[str, Any]], fields: Sequence[str]) -> list[dict[str, Any]]:
        return self_service.narrow_rows(rows, fields, shown) if request.from_portal else rows

    with ExportWriter() as draft:
        memories = draft.add_list()
        others = []
        for chunk in contents.read_memories(stores, people):
            handles += [memory.handle for memory in chunk]
            shown.update(memory.handle for memory in chunk)
            row.update(handles=handles)
            memories.extend(narrow(contents.serialize_memories(stores, chunk), self_service.MEMORY_FIELDS))
            yield len(memories)
        if request.from_portal:
            shown -= self_service.find_censored(shown)
        for source, row_chunks in contents.read_other_data(people):
            if request.from_portal and not self_service.get_fields(source):
                continue
            rows = draft.add_list()
            others.append({"what": source.label, "rows": rows})
            for row_chunk in row_chunks:
                rows.extend(narrow(row_chunk, self_service.get_fields(source)))
                yield len(memories)
        homes = {stores.home(person.project_id, person.app_id) for person in people} or {request.tenant}
        document = contents.build_document(stores, request.reference, people, memories, others)
        if request.from_portal:
            document = self_service.narrow_document(document)
        try:
            _store_files(export, draft.render(document, brand=appearance.get_shared_brand(list(homes))))
            with locked():
                # With the row locked, an erasure either finds the files, or has deleted the row already.
                if row.update(place=get_storage_location()):
                    _require_not_erasing(export.people)
                    details: dict[str, Any] = {"reference": request.reference, "count": len(memories)}
                    audit_events.record(stores, Action.PERSON_EXPORTED, (), people, **details)
                else:
                    _delete_files(export)
        except Exception:
            _delete_files(export)
            raise
    yield len(memories)


def _store_files(export: AccessExport, files: Mapping[str, IO[bytes]]) -> None:
    """Store the files outside any transaction, since a bucket may take long. Nobody gets them until the job is done."""
    _require_not_erasing(export.people)
    _delete_files(export)
    for format, file in files.items():
        export_storage().save(export.file(format), File(file))


def open_file(access: Access, request_id: int, format: str) -> IO[bytes]:
    request = records.get_request(access, request_id)
    access.require(Permission.EXPORT, request.tenant.parts)
    export = request.exports.first()
    if not (format in FORMATS and export and export.ready and export_storage().exists(export.file(format))):
        raise NotFound(f"There is no such export. One is kept for {LIFETIME.days} days, or until an erasure.")
    _require_not_erasing(export.people)
    details: dict[str, Any] = {"reference": request.reference, "format": format}
    chains.append_event(request.tenant.chain, access.actor, Action.PERSON_DOWNLOADED, people=export.people, **details)
    return export_storage().open(export.file(format))


def find_exports(subject: DataSubject) -> QuerySet[AccessExport]:
    return _find_overlapping("people", anonymization.collect_digests(subject))


def delete_containing(handles: Sequence[str]) -> None:
    """Delete the exports that contain these memories: one that is destroyed or redacted must not live on there."""
    if exports := _find_overlapping("handles", set(handles)):
        # An export may span apps. A redaction in another locks the project's row first, and a purge does so last.
        lock_project_rows({int(handle.partition(".")[0]) for handle in handles})
        delete_exports(exports)


def delete_after_unlink(digests: Sequence[str]) -> None:
    """Delete the exports of a person whose ids have just been unlinked, since those now contain two people's data."""
    _delete(_find_overlapping("people", set(digests)))


def delete_exports(exports: QuerySet[AccessExport]) -> None:
    """Delete the exports, or refuse if a file is elsewhere: callers promise that the files are gone afterwards."""
    for export in exports:
        export.require_stored_here()
    _delete(exports)


def delete_unreachable() -> int:
    lost = [export for export in AccessExport.objects.all() if export.is_stored_elsewhere]
    _delete(lost)
    return len(lost)


def delete_expired() -> None:
    """Delete the expired exports, and any file that has no row, as after a restore."""
    _delete(AccessExport.objects.filter(created_at__lte=timezone.now() - LIFETIME))
    names = list_file_names(export_storage())
    kept = {export.file(format) for export in AccessExport.objects.only("stem") for format in FORMATS}
    for name in set(names) - kept:
        export_storage().delete(name)


def _require_not_erasing(digests: Sequence[str]) -> None:
    if Suppression.objects.filter(digest__in=digests, erasing=True).exists():
        raise Conflict("This person is being erased. Try again when that has ended.", code="erasing")


def _get_chosen_digests(request: PrivacyRequest) -> list[str]:
    """Return the ids that were ticked, less any that has since been unlinked and is now someone else's."""
    mains = [person.main for person in Person.objects.filter(digest__in=request.chosen).select_related("alias_of")]
    ticked = directory.include_spellings(request.people)
    return sorted({person.digest for person in directory.include_aliases(mains)} & ticked)


def _find_overlapping(column: str, wanted: set[str]) -> QuerySet[AccessExport]:
    """Compare the lists in Python, since SQLite cannot look inside JSON lists. There are only a week's exports."""
    rows = AccessExport.objects.values_list("pk", column)
    pks = [pk for pk, values in rows if not wanted.isdisjoint(values)]
    return AccessExport.objects.filter(pk__in=pks).order_by("pk")


def _delete(exports: Iterable[AccessExport]) -> None:
    """Delete the exports. A file that is stored on another machine is left to `delete_expired` there."""
    for export in exports:
        with locked():
            if not AccessExport.objects.filter(pk=export.pk).delete()[0]:
                continue  # Another transaction has deleted it, with its files.
            _delete_files(export)
            chain = export.request.tenant.chain
            reference = export.request.reference
            chains.append_event(chain, SYSTEM.actor, Action.EXPORT_DELETED, people=export.people, reference=reference)


def _delete_files(export: AccessExport) -> None:
    for format in FORMATS:
        export_storage().delete(export.file(format))
