"""Applies a ledger's erasures and redactions again. Mem0 was not restored, so only checks that were due go on there."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.db.models import F

from memadmin.agents.models import Agent, Key
from memadmin.backends.filters import EVERYTHING, Filter
from memadmin.core import signatures
from memadmin.core.access import Permission
from memadmin.core.db import locking
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound, Unavailable
from memadmin.core.unicode import list_spellings
from memadmin.memories.models import Redaction
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload
from memadmin.memories.write import hard_delete, redaction, trash
from memadmin.people import data_registry, directory, legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person, Suppression, id_digest
from memadmin.privacy.erasure import related_data, removal, rewrites
from memadmin.privacy.erasure.jobs import MentionChoices
from memadmin.privacy.erasure.models import CLEAN, Erasure, ErasureSecrets, Receipt
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.site.backup.ledger import events, rows
from memadmin.site.backup.ledger.replay import Replay, ReplayPeriod
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Event


def keep_suppressions(replay: Replay) -> None:
    made_at = datetime.fromisoformat(replay.ledger["made_at"])
    unseen = events.select_unseen_events(replay.ledger)
    for entry in replay.ledger["markers"]:
        project = replay.ensure_tenant(entry["project_id"])
        recorded = Suppression(**rows.load(Suppression, entry))
        with locked(locking.EVERYTHING):
            row, _ = Suppression.objects.get_or_create(digest=recorded.digest, project=project, app_id=recorded.app_id)
            was_stopped = bool(row.stopped_at)
            row.erased_at = max(filter(None, [row.erased_at, recorded.erased_at]), default=None)
            # The ledger may be older than the backup, so whichever was decided last wins.
            resumed = Event.objects.filter(match_mentions([row.digest]), action=Action.PERSON_RESUMED)
            unseen_stop = unseen.filter(match_mentions([row.digest]), action=Action.PERSON_STOPPED)
            if recorded.stopped_at and not resumed.filter(at__gt=recorded.stopped_at).exists():
                row.stopped_at = row.stopped_at or recorded.stopped_at
            elif not recorded.stopped_at and row.stopped_at and row.stopped_at < made_at and not unseen_stop.exists():
                row.stopped_at = None
            row.save()
            if bool(row.stopped_at) != was_stopped:
                replay.record(project.chain, "resumption" if was_stopped else "stop", [row.digest])


def apply_erasures(replay: Replay, period: ReplayPeriod) -> None:
    for entry in replay.ledger["erasures"]:
        if _get_start_time(replay, entry) in period:
            apply_erasure(replay, entry)


def apply_erasure(replay: Replay, entry: LedgerRow) -> None:
    tenant = replay.ensure_tenant(entry["tenant_id"])
    documents = replay.receipts.get(entry["id"], [])
    erasure = Erasure.objects.filter(tenant=tenant, created_at=entry["created_at"]).first()
    if not (erasure and erasure.rounds):
        erasure = _erase_again(replay, tenant, entry, erasure, ended=bool(documents))
    _resume_checks(replay, erasure, entry)
    for document in documents:
        with locked(locking.EVERYTHING):
            fields = {"erasure": erasure, "issued_at": document["issued_at"], "document": document}
            _, created = Receipt.objects.get_or_create(id=document["id"], defaults=fields)
            if created:
                digest = signatures.hash_document(document)
                replay.record(tenant.chain, "receipt", entry["people"], receipt=document["id"], sha256=digest)
    with locked(locking.EVERYTHING):  # The final receipt is still owed if the latest, in backup or ledger, says so.
        receipt = erasure.receipt
        erasure.save_fields(rewrite_id=rewrites.schedule_rewrite().pk if receipt and receipt.rewrite_due_at else None)


def apply_redactions(replay: Replay, period: ReplayPeriod) -> None:
    for entry in replay.ledger["redactions"]:
        handle = entry["handle"]
        at = datetime.fromisoformat(entry["at"])
        if at not in period or Redaction.objects.filter(handle=handle, at=at).exists():
            continue
        try:
            found = redaction.reapply_redaction(replay.access, handle, entry["marks"]) if entry["marks"] else True
            gone = not entry["marks"] and not hard_delete.destroy_memory(replay.access, handle)
        except (NotFound, Unavailable):
            found = False
            gone = True
        except Conflict as conflict:
            if conflict.code != "held":
                raise
            replay.counts["unredacted"] += 1
            continue
        with locked(locking.EVERYTHING):
            if gone:  # Mem0 no longer has it, or cannot be asked. Its past here may still have the terms.
                trash.purge_related_data([handle])
            Redaction.objects.create(**entry)
        replay.counts["redaction"] += found


def blank_erased(
    replay: Replay, model: type[Agent | Key | PrivacyRequest], written: Sequence[Agent | Key | PrivacyRequest]
) -> None:
    """Take out of rows that the ledger has just written the people who were erased after it was made."""
    if not written:
        return
    rounds = {datetime.fromisoformat(entry["created_at"]): entry["rounds"] for entry in replay.ledger["erasures"]}
    later = [
        erasure
        for erasure in Erasure.objects.all()
        if erasure.created_at not in rounds or (erasure.rounds and not rounds[erasure.created_at])
    ]
    people = []
    user_ids = {row.user_id for row in written} - {""}
    for erasure in later:
        for project_id, app_id in erasure.places:
            drafts = (directory.draft_person(project_id, app_id, user_id) for user_id in list_spellings(*user_ids))
            by_digest = {draft.digest: draft for draft in drafts}
            place = {"project_id": project_id, "app_id": app_id or ""}
            people += [by_digest.get(digest) or Person(digest=digest, **place) for digest in erasure.people]
    emptied = {erasure.tenant for erasure in later if erasure.everyone}
    [source] = [source for source in data_registry.list_data_sources() if model in source.stores]
    source.erase(source.find(DataSubject(people)).filter(pk__in=[row.pk for row in written]))
    source.erase(model.objects.filter(pk__in=[row.pk for row in written if emptied & {*row.tenant.lineage}]))


def _get_start_time(replay: Replay, entry: LedgerRow) -> datetime:
    """Return when it began or, since it may have waited, the last release of a hold before its first receipt."""
    issued = [document["issued_at"] for document in replay.receipts.get(entry["id"], [])]
    end = min(map(datetime.fromisoformat, issued or [replay.ledger["made_at"]]))
    releases = (datetime.fromisoformat(hold["released_at"]) for hold in replay.ledger["holds"] if hold["released_at"])
    return max([datetime.fromisoformat(entry["created_at"]), *(at for at in releases if at <= end)])


def _erase_again(replay: Replay, tenant: Tenant, entry: LedgerRow, erasure: Erasure | None, *, ended: bool) -> Erasure:
    spellings = directory.include_spellings(entry["people"]).difference(entry["people"])
    entry = entry | {"people": [*entry["people"], *sorted(spellings)]}
    stores = Stores(replay.access.within(tenant.parts), Permission.PRIVACY)
    people = _find_erased_people(entry)
    _drop_stale_links(replay, entry, people)
    waits = _is_held(replay, entry, people, ended=ended)
    ended = ended and not waits
    replay.counts["waiting"] += waits
    mentions = replay.mentions.get(entry["id"], MentionChoices())
    ids = []  # One list for each place.
    for place in entry["places"]:
        ids.append([person.user_id for person in people if [person.project_id, person.app_id] == place])
    sealed = ErasureSecrets(ids, list(mentions.terms)).sealed()
    if erasure and not _is_readable(erasure):
        erasure.save_fields(sealed=sealed)
    # A backup that was made while the erasure waited for a hold has what its people have said since it began.
    spared = removal.collect_spared(erasure) if erasure else related_data.SparedData()
    if not waits and (people or entry["everyone"]):
        where = EVERYTHING if entry["everyone"] else search.build_people_filter(people)
        spared = _destroy_memories(stores, where, spared)
    with locked(locking.EVERYTHING):
        if not erasure:
            pending = {"to_delete": list(mentions.delete), "to_redact": list(mentions.redact)}
            erasure = rows.create(Erasure, entry | pending | {"actor_label": entry["actor"]})
        if not waits:
            subject = DataSubject(scopes=stores.scopes) if entry["everyone"] else DataSubject(people)
            related_data.erase_after_restore(erasure, stores, subject, spared)
        # A file may name someone whom nothing else in the backup does, and the ledger has no id to look for.
        related_tenants = [*tenant.lineage, *stores.tenants]
        uploads.withdraw(Upload.objects.exclude(file="").filter(tenant__in=related_tenants))
        if ended:
            _finish_erasure(replay, erasure, entry, ids)
        else:  # `serve` takes it from here, to Mem0 and to its receipt.
            erasure.save_fields(rounds=0, again_at=None, sealed=erasure.sealed or sealed)
            erasure.start()
        Suppression.objects.filter(digest__in=entry["people"]).update(erasing=not ended)
        replay.record(tenant.chain, "erasure", entry["people"], erasure=erasure.pk, reference=entry["reference"])
    return erasure


def _is_readable(erasure: Erasure) -> bool:
    """Say whether its secrets can be decrypted. The encryption secret may have changed since the backup."""
    try:
        return bool(erasure.secrets)
    except Unavailable:
        return False


def _destroy_memories(stores: Stores, where: Filter, spared: related_data.SparedData) -> related_data.SparedData:
    """Destroy the matches in the built-in store that are not spared, and return `spared` with those that are."""
    local = stores.narrow_to_local()
    kept = []
    for found in trash.walk_until_empty(local, where):
        kept += [memory for memory in found if memory.handle in spared.handles]
        old = [memory for memory in found if memory.handle not in spared.handles]
        if old:
            hard_delete.destroy_memories(local, old, lambda count: None)
    return replace(spared, memories=kept)


def _finish_erasure(replay: Replay, erasure: Erasure, entry: LedgerRow, ids: list[list[str]]) -> None:
    """Leave the erasure as the ledger has it, with only the ids and terms that a later round needs."""
    progress = _get_progress(entry)
    erasure.save_fields(**progress, state=Erasure.State.DONE, again_at=None, sealed="", to_delete=[], to_redact=[])
    if entry["again_at"] and _can_resume(replay, erasure, entry):
        mentions = replay.mentions.get(entry["id"], MentionChoices())
        at_mem0 = [user_ids if f"{index}.mem0" in entry["findings"] else [] for index, user_ids in enumerate(ids)]
        sealed = ErasureSecrets(at_mem0, list(mentions.terms)).sealed()
        erasure.save_fields(sealed=sealed, to_delete=list(mentions.delete), to_redact=list(mentions.redact))


def _drop_stale_links(replay: Replay, entry: LedgerRow, people: list[Person]) -> None:
    """Drop links to ids that were not erased. An erasure takes all of a person's ids, so those pass on no hold."""
    placed = {datetime.fromisoformat(hold["placed_at"]) for hold in replay.ledger["holds"]}
    if all(hold.placed_at in placed for holds in legal_holds.find_holds(people).values() for hold in holds):
        erased = entry["people"]
        Person.objects.filter(alias_of__digest__in=erased).exclude(digest__in=erased).update(alias_of=None)
        Person.objects.filter(digest__in=erased).exclude(alias_of__digest__in=erased).update(alias_of=None)
        Person.objects.filter(alias_of=None, spelling_of__isnull=False).update(alias_of=F("spelling_of"))
        for person in people:
            if person.pk:
                person.refresh_from_db()


def _is_held(replay: Replay, entry: LedgerRow, people: list[Person], *, ended: bool) -> bool:
    """Say whether these people are held here, or the ledger has one that came while the erasure was under way."""
    if legal_holds.find_holds(people):
        return True
    tenant = replay.ensure_tenant(entry["tenant_id"])
    if entry["everyone"] and any(tenant in hold.tenant.lineage for hold in legal_holds.select_active_holds()):
        return True
    begun_at = datetime.fromisoformat(entry["created_at"])
    names = {*entry["people"], *(id_digest(person.user_id) for person in people)}
    return not ended and any(
        datetime.fromisoformat(hold["placed_at"]) >= begun_at
        and (entry["everyone"] or not names.isdisjoint([hold["digest"], *hold["people"]]))
        for hold in replay.ledger["holds"]
    )


def _resume_checks(replay: Replay, erasure: Erasure, entry: LedgerRow) -> None:
    """Have `serve` make the checks that were still to come, and none that has been made."""
    recheck = {row["erasure_id"]: row for row in replay.ledger.get("rechecks", [])}.get(entry["id"])
    if entry["rounds"] > erasure.rounds > 0:
        erasure.save_fields(**_get_progress(entry))
        if not (recheck or entry["again_at"]):
            erasure.save_fields(again_at=None, sealed="", to_delete=[], to_redact=[])
    if entry["rounds"] < erasure.rounds:  # The ledger is older than the backup.
        return
    if recheck and (not erasure.rounds or _can_resume(replay, erasure, entry)):
        new_from = max(filter(None, [erasure.new_from, datetime.fromisoformat(recheck["new_from"])]))
        erasure.save_fields(new_from=new_from, new_handles=sorted({*erasure.new_handles, *recheck["new_handles"]}))
        if erasure.rounds:
            erasure.save_fields(again_at=datetime.fromisoformat(recheck["due"]))
    elif erasure.rounds and not erasure.again_at:
        erasure.save_fields(sealed="")
        replay.counts["unchecked"] += bool(recheck or entry["again_at"])


def _can_resume(replay: Replay, erasure: Erasure, entry: LedgerRow) -> bool:
    """Say whether no needed connection or term was lost. Otherwise a receipt would call clean what was not read."""
    projects = Tenant.objects.in_bulk([project_id for project_id, _ in erasure.places])
    at_mem0 = [pk for index, (pk, _) in enumerate(erasure.places) if f"{index}.mem0" in entry["findings"]]
    mentions_clean = entry["findings"].get("mentions", {}).get("status") == CLEAN
    has_work = entry["id"] in replay.mentions or (mentions_clean and bool(at_mem0))
    return has_work and all(pk in projects and projects[pk].remote for pk in at_mem0)


def _get_progress(entry: LedgerRow) -> LedgerRow:
    return {name: entry[name] for name in ("removed", "findings", "rounds")}


def _find_erased_people(entry: LedgerRow) -> list[Person]:
    """Return exactly the ids that were erased, whatever was an alias of what when the backup was made."""
    people = {person.digest: person for person in Person.objects.filter(digest__in=entry["people"])}
    elsewhere = set(Agent.objects.values_list("user_id", flat=True))
    elsewhere.update(PrivacyRequest.objects.values_list("user_id", flat=True))
    user_ids = list_spellings(*elsewhere - {""})
    drafts = (directory.draft_person(pk, app_id, user_id) for pk, app_id in entry["places"] for user_id in user_ids)
    unsaved = {draft.digest: draft for draft in drafts if draft.digest in entry["people"]}
    return list((unsaved | people).values())
