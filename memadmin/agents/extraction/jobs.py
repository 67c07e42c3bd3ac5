"""Turns an add's messages into facts, as a job. It waits for a model that fails, and tries again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.extraction import endpoint, sources
from memadmin.agents.extraction.configuration import list_instructions
from memadmin.agents.extraction.models import Extraction, Extractor, SourceMessage
from memadmin.agents.extraction.prompts import ExtractionPrompt, Guidance
from memadmin.agents.extraction.replies import ExtractedFact, MalformedReply
from memadmin.agents.keys.api_keys import get_key_access
from memadmin.agents.messages import capture
from memadmin.agents.messages.turns import Turn
from memadmin.agents.models import Call, Key
from memadmin.backends.contract import Add, Outcome
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Forbidden, Unavailable
from memadmin.core.jobs import job_handler
from memadmin.core.times import to_iso
from memadmin.memories.read.related import find_related
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, edits
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases, directory, suppression
from memadmin.tenants import suspension
from memadmin.tenants.permissions import TenantAccess
from memadmin.trail.actions import Action

# Bytes of text to a call. Ollama's default context is some 4,000 tokens, and it cuts a longer prompt from the front
# without warning, so the instructions would be lost first.
WINDOW_BYTES = 6_000
# Between tries at an endpoint that is busy or down. A longer `Retry-After` is followed, up to the last of these.
PAUSES = tuple(timedelta(minutes=minutes) for minutes in (0.5, 2, 10, 30, 60))

_OPENING = 60  # Characters.
_BREAKS = (re.compile(r"\n|[.!?]\s|[。！？]"), re.compile(r"\s"))


class _RetryLater(Exception):
    def __init__(self, pause: timedelta) -> None:
        self.pause = pause


def start_extraction(
    key: Key,
    extractor: Extractor,
    turns: Sequence[Turn],
    fields: Mapping[str, Any],
    guidance: Guidance,
    *,
    wait: bool,
    only_adds: bool,
    started_at: datetime,
) -> Call | None:
    """Queue a conversation for extraction, and return its receipt, or None if it has no text."""
    tenant = key.agent.tenant
    turns = capture.get_extractable_turns(turns, fields)
    if not turns:
        return None
    # Facts are dated from the add, so that an erasure in between keeps them out.
    fields = {**fields, "created_at": to_iso(fields.get("created_at") or started_at)}
    access = TenantAccess.from_access(get_key_access(key), tenant, since=started_at)
    template, turns = _check_turns(access, turns, fields)
    scope = {"project": tenant.project, "app_id": template.app_id or ""}
    receipt = {**scope, "kind": Call.Kind.ADD, "actor": key.ref, "count": 0, "started_at": started_at}
    if not turns:  # All of it is withheld for review.
        return Call.objects.create(**receipt)
    with locked(tenant.get_app_lock_path(template.app_id)):
        suspension.require_writable(access, (tenant, template.app_id))
        suppression.require_storable([template])
        state = Extraction.State.RUNNING if wait else Extraction.State.DRAFT
        flags = {"instructed": bool(guidance or list_instructions(extractor, template.app_id)), "only_adds": only_adds}
        job = Extraction.objects.create(key=key, total=len(turns), state=state, **flags)
        if template.subject:  # So that an erasure, a hold or an access request finds someone who has no memory yet.
            directory.get_or_create_person(template.project_id, template.app_id, template.subject)
        sources.store_messages(job, template, turns, fields, guidance)
        call = Call.objects.create(**receipt, extraction=job)
        job.start()
    if wait:
        job.run()
        try:
            call.refresh_from_db()
            job.refresh_from_db()
        except ObjectDoesNotExist:
            raise Conflict("The tenant was deleted while these messages were read.", code="closed") from None
        if job.state == Extraction.State.FAILED:  # Few clients read the status in an answer of 200.
            message = f"{job.error} The event is {call.pk}."
            raise Unavailable(message, code="extractor_failed") if job.retryable else Conflict(message)
    return call


@job_handler(Extraction)
def run_extraction(job: Extraction) -> Iterator[int]:
    """Extract and store the facts. The add was acknowledged, so a suspension only makes it wait."""
    try:
        yield from _extract_windows(job)
    except _RetryLater as wait:
        job.waits += 1
        job.postpone(wait.pause)
    except Forbidden as refusal:
        if refusal.code != "suspended":
            raise
        job.postpone()


def _extract_windows(job: Extraction) -> Iterator[int]:
    while window := _get_next_window(job):
        turns = [Turn(message.role, message.text, is_named=message.is_named) for message in window]
        key = _get_unrevoked_key(job)
        suspension.require_active(get_key_access(key), (key.agent.tenant, window[0].app_id))
        if timezone.now() - job.created_at >= PAUSES[0]:
            _require_not_opted_out(job, key, window[0])
        guidance = sources.get_guidance(job)
        fields = sources.get_fact_fields(job)
        if guidance is None or fields is None:
            break
        prompt = _draft_prompt(job, key, turns, fields, guidance)
        facts = _extract_or_wait(job, prompt, window[0].app_id)
        # Read only now: while the model thought, the person may have been erased, or the key revoked.
        fields = sources.get_fact_fields(job)
        key = _get_unrevoked_key(job)
        if fields is None:
            break
        tenant = key.agent.tenant
        access = TenantAccess.from_access(get_key_access(key), tenant, since=job.created_at)
        if facts is None:
            outcomes = capture.store_turns(access, tenant, turns, fields, infer=True, only_adds=job.only_adds)
            _record_outcomes(job, outcomes)
        else:
            categories = fields.get("categories") or ()
            rows = [{**fields, "memory": fact.text, "categories": [*categories, *fact.categories]} for fact in facts]
            replaces = [[prompt.known[place] for place in fact.replaces if not job.only_adds] for fact in facts]
            outcomes = edits.add_memories(access, tenant, rows, replaces=replaces)
            cited = [[window[place] for place in fact.sources] for fact in facts]
            with locked(tenant.get_app_lock_path(window[0].app_id)):
                sources.link_facts(job, list(zip(outcomes, cited, strict=True)))
                _record_outcomes(job, outcomes)
        yield window[-1].place + 1
    if job.position < job.total:
        raise Conflict("The messages were erased before they were read, so no more was stored.")
    job.messages.update(fields=None, guidance=None)


def _check_turns(access: TenantAccess, turns: list[Turn], fields: Mapping[str, Any]) -> tuple[Memory, list[Turn]]:
    """Return a memory in the add's scope, and the turns. These are stored too, so they pass a memory's checks."""
    access.require(Permission.WRITE, access.tenant.parts)
    [template] = aliases.use_main_ids([edits.build_memory(access.tenant, {**fields, "memory": turns[0].text})])
    adds = [Add(replace(template, text=turn.text), once=True) for turn in turns]
    stores = Stores(access, Permission.WRITE)
    stores.require(Permission.WRITE, [template])
    said = [place for place, turn in enumerate(turns) if turn.role == "user"]
    checks.run_checks(stores, Act(Action.MEMORY_ADDED), [adds[place] for place in said])
    checked = checks.run_checks(stores, Act(Action.MEMORY_ADDED, is_context=True), [*adds])
    withheld = {said[index] for index in checks.find_withheld_messages(stores, [checked[place] for place in said])}
    kept = (replace(turn, text=checked[place].memory.text) for place, turn in enumerate(turns) if place not in withheld)
    # What the assistant answered to a withheld message may repeat it.
    return template, [turn for turn in kept if turn.role == "user" or not withheld]


def _draft_prompt(
    job: Extraction, key: Key, turns: list[Turn], fields: Mapping[str, Any], guidance: Guidance
) -> ExtractionPrompt:
    """Return the prompt with the person's related memories, and without the extractor's own settings."""
    tenant = key.agent.tenant
    [draft] = aliases.use_main_ids([edits.build_memory(tenant, {**fields, "memory": turns[0].text})])
    stores = Stores(TenantAccess.from_access(get_key_access(key), tenant, since=job.created_at))
    known = find_related(stores, draft, "\n".join(turn.text or "" for turn in turns))
    return ExtractionPrompt(turns, draft.created_at.date(), guidance=guidance, known=known)


def _require_not_opted_out(job: Extraction, key: Key, message: SourceMessage) -> None:
    """Keep an add from the endpoint if its person asked not to be remembered while it waited."""
    fields = sources.get_fact_fields(job)
    if fields:
        draft = edits.build_memory(key.agent.tenant, {**fields, "memory": message.text})
        suppression.require_storable(aliases.use_main_ids([draft]))


def _get_unrevoked_key(job: Extraction) -> Key:
    key = Key.objects.filter(pk=job.key_id, revoked_at=None).first()
    if not key:
        raise Conflict("The key was revoked before these messages were read, so no more was stored.")
    key.expires_at = None  # It had not expired when it sent the messages.
    return key


def find_extractor(key: Key) -> Extractor | None:
    """Return the project's extractor, which may be off."""
    project = key.agent.tenant.project
    return Extractor.objects.filter(project=project).first() if project.may_have_extractor else None


def _get_next_window(job: Extraction) -> list[SourceMessage]:
    """Return the next messages that fit in one call. One that is too long goes alone."""
    window: list[SourceMessage] = []
    room = WINDOW_BYTES
    for message in job.messages.filter(place__gte=job.position).defer("fields").order_by("place")[: limits.CHUNK // 4]:
        room -= len(message.text.encode())
        if room < 0 and window:
            break
        window.append(message)
    return window


def _split_into_batches(turns: list[Turn]) -> list[list[Turn]]:
    """Return the turns for each call. Only a message that is too long for one call needs several."""
    if len(turns) > 1:
        return [turns]
    return [[replace(turns[0], text=excerpt)] for excerpt in _split_text(turns[0].text or "")]


def _extract_or_wait(job: Extraction, prompt: ExtractionPrompt, app_id: str) -> list[ExtractedFact] | None:
    """Return the facts, or None if the model has failed for good and the messages may be stored as they are."""
    facts = None
    fault = "The extractor was turned off."
    extractor = find_extractor(job.key)
    if extractor and extractor.url:
        extractor_row = Extractor.objects.filter(pk=extractor.pk)
        try:
            instructions = list_instructions(extractor, app_id)
            prompt = replace(prompt, instructions=instructions, project_categories=extractor.categories)
            batches = _split_into_batches(list(prompt.turns))
            facts = [fact for batch in batches for fact in _extract_batch(extractor, replace(prompt, turns=batch))]
            fault = ""
        except Unavailable as failure:
            fault = str(failure)
            if endpoint.is_temporary(failure) and job.waits < len(PAUSES):
                extractor_row.update(used_at=timezone.now(), fault=fault)
                retry_after = min(failure.retry_after or 0, PAUSES[-1].total_seconds())
                raise _RetryLater(max(PAUSES[job.waits], timedelta(seconds=retry_after))) from None
        extractor_row.update(used_at=timezone.now(), fault=fault)
    latest = Extractor.objects.filter(project=job.key.agent.tenant.project)
    # Instructions that the add had when it was accepted count too, since its sender relied on them.
    if fault and (job.instructed or any(list_instructions(row, app_id) for row in latest)):
        job.save_fields(retryable=True)
        raise Unavailable(
            f"{fault} The messages were not stored as they are, since the instructions may rule out some of what they "
            "say. An admin can retry this add in Settings › Extractor.",
            code="extractor_failed",
        )
    if fault or job.waits:
        job.save_fields(fault=fault or job.fault, waits=job.waits if fault else 0)
    return facts


def _extract_batch(extractor: Extractor, prompt: ExtractionPrompt) -> list[ExtractedFact]:
    service = endpoint.build_service(extractor)
    if service.is_stalled:  # Otherwise a queue of adds would each wait for the same timeout.
        raise service.make_timeout_error()
    try:
        return endpoint.extract_facts(extractor, prompt)
    except MalformedReply:
        return endpoint.extract_facts(extractor, prompt, again=True)


def _record_outcomes(job: Extraction, outcomes: list[Outcome]) -> None:
    """Put memories on the receipt, once each, even if a step is repeated."""
    for call in Call.objects.filter(extraction=job):
        events.add_outcomes(call, outcomes)
        call.completed_at = timezone.now()
        call.save(update_fields=["results", "count", "completed_at"])


def _split_text(text: str) -> list[str]:
    """Return excerpts that each fit in a call. Each starts as the text does, since that may name the speaker."""
    opening = f"{text[:_OPENING]} […] "
    excerpts = []
    while len(text.encode()) > WINDOW_BYTES:
        end = _find_break(text.encode()[:WINDOW_BYTES].decode(errors="ignore"))
        excerpts.append(text[:end])
        text = opening + text[end:]
    return [*excerpts, text]


def _find_break(text: str) -> int:
    """Return where the last sentence in the second half of a text ends, or else the last word, or else the text."""
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(text, len(text) // 2)]
        if ends:
            return ends[-1]
    return len(text)
