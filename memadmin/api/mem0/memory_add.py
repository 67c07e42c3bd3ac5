"""Adds memories."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast

from pydantic import Field, SkipValidation, WithJsonSchema

from memadmin.agents import events, mem0_options
from memadmin.agents.events import CallEvent
from memadmin.agents.extraction.configuration import list_instructions
from memadmin.agents.extraction.endpoint import choose_guidance, clean_categories, clean_instructions
from memadmin.agents.extraction.jobs import find_extractor, start_extraction
from memadmin.agents.extraction.models import Extractor
from memadmin.agents.filters.filter_parser import parse_filters
from memadmin.agents.mem0_options import ATTACHMENTS, Operation, OptionTarget, check_options
from memadmin.agents.messages import capture, small_talk
from memadmin.agents.messages.turns import ROLES, Attachment, Turn, clean_turns
from memadmin.agents.models import Call
from memadmin.agents.profiles import default_scope
from memadmin.api import inputs
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import format_notices
from memadmin.api.inputs import PLATFORM_ONLY, ArgumentsIn, clean_with, with_example
from memadmin.api.mem0 import schemas, serializers
from memadmin.backends.contract import AddOptions
from memadmin.backends.filters import And, Condition, Op
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories import confinement
from memadmin.memories.read.scopes import OWNER_FIELDS
from memadmin.memories.write import checks
from memadmin.tenants.models import Tenant

_MESSAGE = {
    "type": "object",
    "properties": {"role": {"enum": list(ROLES)}, "content": {"type": "string"}, "name": {"type": "string"}},
    "required": ["content"],
}
_MESSAGES = WithJsonSchema({"anyOf": [{"type": "array", "items": _MESSAGE}, _MESSAGE, {"type": "string"}]})

_NOT_INFERRED = "With `infer` false, messages are stored as they are. To have facts drawn, leave it out."
_NO_EXTRACTOR = (
    "This project has no extractor, so messages are stored as they are. An admin can set one up in Settings, "
    "under Extractor."
)
_NOT_FOR_APPS = (
    "The Mem0 server cannot extract for an app, so messages are stored as they are. To have facts drawn, use a "
    "project's key with no `app_id`."
)
_UNCHECKED = "The project's rules on sensitive data cannot check them, so they were not sent to Mem0."
_UNREADABLE = "Some were not sent to Mem0, which takes only images, PDFs and text, by URL or in base64."

Instructions = Annotated[str | None, clean_with(clean_instructions)]


def _clean_facts(value: object, field: str) -> list[str]:
    if not isinstance(value, list):
        raise Invalid(f"`{field}` must be a list of texts.", field=field)
    if len(value) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} items.", field=field)
    return [validation.clean_text(fact, f"{field}[{index}]") for index, fact in enumerate(value)]


class AddIn(ArgumentsIn):
    operation = Operation.ADD

    messages: Annotated[SkipValidation[Any], _MESSAGES]
    user_id: inputs.Id | None = None
    agent_id: inputs.Id | None = None
    run_id: inputs.Id | None = None
    filters: inputs.JsonObject | None = Field(None, description="Another place for the four ids, and for nothing else.")
    infer: bool | None = Field(True, description="False also stores greetings, and the assistant's turns.")
    deduced_memories: Annotated[list[str] | None, clean_with(_clean_facts)] = Field(
        None, description="With `infer: false`, the facts to store in place of the messages, one memory for each."
    )
    async_mode: bool | None = Field(True, description="False waits for facts that are drawn in the background.")
    force_add_only: bool | None = Field(None, description="True supersedes no older memory.")
    metadata: inputs.Metadata | None = None
    categories: inputs.Names | None = None
    timestamp: inputs.Time = Field(None, description="Sets `created_at`.")
    expiration_date: inputs.Date = None
    immutable: bool | None = False
    output_format: str | None = Field(None, description="`v1.1` wraps a bare array as `results`.")
    includes: Instructions = Field(None, description="Keep only facts about this. It needs extraction.")
    excludes: Instructions = Field(None, description="Keep no fact about this. It needs extraction.")
    custom_instructions: Instructions = Field(None, description="Guides the extraction of this add.")
    agent_custom_instructions: Instructions = Field(None, description="The same, for an agent's own memories.")
    custom_categories: Annotated[list[dict[str, str]] | None, clean_with(clean_categories)] = Field(
        None, description="The categories to choose from, each a name and its description."
    )
    structured_data_schema: inputs.Metadata | None = Field(None, description=PLATFORM_ONLY)
    prompt_profile_id: inputs.Label = Field(None, description=PLATFORM_ONLY)
    temporal_reasoning: bool | None = Field(None, description=PLATFORM_ONLY)
    timezone: inputs.Label = Field(None, description=PLATFORM_ONLY)
    observation_date: inputs.Label = Field(None, description=PLATFORM_ONLY)
    observation_datetime: inputs.Label = Field(None, description=PLATFORM_ONLY)

    model_config = with_example(messages=[{"role": "user", "content": "I am vegetarian"}], user_id="alice")

    @property
    def waits(self) -> bool:
        return self.async_mode is False

    def get_turns(self) -> list[Turn]:
        if not self.deduced_memories:
            return clean_turns(self.messages, "messages")
        if self.infer is not False:
            raise Invalid("`deduced_memories` are stored as they are, so send `infer: false`.", field="infer")
        return [Turn("user", fact) for fact in self.deduced_memories]

    def to_row(self, tenant: Tenant) -> dict[str, Any]:
        """Return the fields that go on every memory, named as in an export."""
        names = (*OWNER_FIELDS, "metadata", "categories", "expiration_date", "immutable")
        row = {str(name): getattr(self, name) for name in names}
        where = parse_filters(tenant, self.filters or {})
        for part in where.items if isinstance(where, And) else [where]:
            if not (
                isinstance(part, Condition) and part.field in OWNER_FIELDS and part.op is Op.IN and len(part.value) == 1
            ):
                raise Invalid("On an add, `filters` can only give one value for each id.", field="filters")
            if row[part.field] not in (None, part.value[0]):
                raise Invalid(f"`{part.field}` is given twice, with different values.", field=part.field)
            row[part.field] = part.value[0]
        return row | {"created_at": self.timestamp}


def add_v3(request: AgentRequest, add: AddIn) -> schemas.AddOut:
    """Store what a conversation says. Unless the status is PENDING, it is searchable when this answers."""
    status, results = _add_memories(request, add)
    return schemas.AddOut(**status, results=results)


def add_v1(request: AgentRequest, add: AddIn) -> list[schemas.ReceiptOut] | schemas.ResultsOut[schemas.ReceiptOut]:
    """Store what a conversation says, and answer with an item for each memory."""
    status, results = _add_memories(request, add)
    receipts = [schemas.ReceiptOut(**result, **status) for result in results]
    return serializers.wrap_if_asked([status] if status["status"] == "PENDING" else receipts, add.output_format)


def _add_memories(request: AgentRequest, add: AddIn) -> tuple[schemas.StatusOut, list[schemas.ResultOut]]:
    turns = add.get_turns()
    row = default_scope.fill_default_scope(request.key.agent, request.sender, add.to_row(request.tenant))
    if request.access.confinement:
        row["user_id"] = row["user_id"] or request.key.user_id
        confinement.require_own_ids(request.access, user_id=row["user_id"], app_id=row["app_id"])
    own_apps = (add.app_id, request.tenant.app_id or add.app_id)
    if request.sender and request.sender.typed_arguments and row["app_id"] not in own_apps:
        raise default_scope.out_of_scope_error("app_id")  # It came in `filters`.
    event = _store_turns(request, add, turns, row)
    status = serializers.dump_status(event.call)
    stored_nothing = add.infer is not False and not event.outcomes and status["status"] == "SUCCEEDED"
    if stored_nothing and any(small_talk.is_small_talk(turn.words) for turn in turns):
        status["message"] += " Greetings and acknowledgements are left out, unless `infer` is false."
    status["message"] = " ".join([status["message"], *format_notices(request.unapplied)])
    return status, [serializers.dump_result(outcome) for outcome in event.outcomes]


def _store_turns(request: AgentRequest, add: AddIn, turns: list[Turn], row: dict[str, Any]) -> CallEvent:
    """Have facts extracted from the turns where that can be done, and else store the turns as they are."""
    remote = request.tenant.remote
    if add.infer is False:
        return _store_verbatim(request, add, turns, row, _NOT_INFERRED)
    if remote:
        in_app = request.tenant.app_id or row["app_id"]
        if in_app and not remote.capabilities.extracts_for_apps:
            return _store_verbatim(request, add, turns, row, _NOT_FOR_APPS)
        event = _extract_at_mem0(request, add, turns, row)
    else:
        extractor = find_extractor(request.key)
        if not (extractor and extractor.url):
            if extractor and list_instructions(extractor, request.tenant.app_id or row["app_id"]):
                request.unapplied["custom_instructions"] = _NO_EXTRACTOR  # The project's or the app's own.
            return _store_verbatim(request, add, turns, row, _NO_EXTRACTOR)
        event = _extract_locally(request, add, turns, row, extractor)
    # With no event, nothing was said or all of it is withheld for review. Raw text must still not pass a filter.
    return event or _write_turns(request, add, [] if add.includes or add.excludes else turns, row)


def _store_verbatim(request: AgentRequest, add: AddIn, turns: list[Turn], row: dict[str, Any], cause: str) -> CallEvent:
    request.unapplied |= check_options(Operation.ADD, OptionTarget.VERBATIM, request.arguments, cause=cause)
    request.unapplied |= check_options(Operation.ADD, OptionTarget.VERBATIM, _get_attachments(turns))
    return _write_turns(request, add, turns, row)


def _write_turns(request: AgentRequest, add: AddIn, turns: list[Turn], row: dict[str, Any]) -> CallEvent:
    call = Call(actor=request.key.ref, started_at=request.started_at)
    record = partial(events.record_add, call, request.tenant)
    infer = add.infer is not False
    only_adds = request.arguments.get("force_add_only") is True or bool(add.force_add_only)
    request.unapplied.pop("force_add_only", None)  # Only Mem0's own extraction cannot apply it.
    outcomes = capture.store_turns(
        request.access, request.tenant, turns, row, infer=infer, then=record, only_adds=only_adds
    )
    return CallEvent(call, outcomes)


def _extract_locally(
    request: AgentRequest, add: AddIn, turns: list[Turn], row: dict[str, Any], extractor: Extractor
) -> CallEvent | None:
    request.unapplied |= check_options(Operation.ADD, OptionTarget.LOCAL, _get_attachments(turns))
    guidance = choose_guidance(dict(add), row)
    options = {"wait": add.waits, "only_adds": bool(add.force_add_only)}
    call = start_extraction(request.key, extractor, turns, row, guidance, started_at=request.started_at, **options)
    return events.load_event(request.access, call) if call else None


def _extract_at_mem0(request: AgentRequest, add: AddIn, turns: list[Turn], row: dict[str, Any]) -> CallEvent | None:
    target = mem0_options.get_target(request.tenant)
    # A Mem0 server has only one prompt.
    sent = dict(add) if target is OptionTarget.PLATFORM else choose_guidance(dict(add), row)
    options = cast(AddOptions, mem0_options.get_forwarded_options(Operation.ADD, target, sent))
    turns = _drop_unsendable_attachments(request, target, turns, row["app_id"])
    queued = capture.extract_at_mem0(request.access, request.tenant, turns, row, options, wait=add.waits)
    return events.record_pending(request.access, queued, started_at=request.started_at) if queued else None


def _drop_unsendable_attachments(
    request: AgentRequest, target: OptionTarget, turns: list[Turn], app_id: str | None
) -> list[Turn]:
    """Return the turns with only the attachments that may go to Mem0, and report the others."""
    attached = _get_attachments(turns)
    unapplied = check_options(Operation.ADD, target, attached)
    if not unapplied and attached[ATTACHMENTS] and checks.list_censors(request.tenant, app_id):
        unapplied = {ATTACHMENTS: _UNCHECKED}
    if unapplied:
        request.unapplied |= unapplied
        return [replace(turn, attachments=()) for turn in turns]
    if None in attached[ATTACHMENTS]:
        request.unapplied[ATTACHMENTS] = _UNREADABLE
    return turns


def _get_attachments(turns: list[Turn]) -> dict[str, list[Attachment]]:
    """Return the attachments as an option, which is how the table knows them."""
    return {ATTACHMENTS: [attachment for turn in turns for attachment in turn.attachments]}
