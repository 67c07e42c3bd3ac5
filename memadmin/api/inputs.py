"""The base classes and field types of every route's arguments."""

from collections.abc import Callable, Iterable
from datetime import date, datetime
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from memadmin.agents import mem0_options
from memadmin.agents.filters.conditions import quote_name
from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import convert_validation_error
from memadmin.core import limits, times, validation
from memadmin.core.errors import Invalid
from memadmin.memories import confinement

PLATFORM_ONLY = "Only where the project's backend is Mem0 Platform."

# Whoever sends one of these, or a misspelling of one, expects it to narrow what the request reaches.
_NARROWING = (
    *("filters", "where", "and", "or", "not", "user_id", "agent_id", "run_id", "app_id", "session_id", "actor_id"),
    *("org_id", "project_id", "user", "agent", "run", "app", "id", "memory_ids", "namespace", "query", "text"),
    *("categories", "category", "tags", "metadata", "keywords", "keywords_search", "only_metadata_based_search"),
    *("start_date", "end_date", "created_at", "updated_at", "timestamp", "expiration_date", "since", "until"),
    *("created_after", "created_before", "type", "entity_type", "event_type", "status", "fields", "threshold"),
    *("top_k", "limit", "offset", "page", "page_size", "show_expired", "metadata_filters"),
)
# These keep facts out of the store, so a route that cannot apply them must not go on.
_PRIVACY_FILTERS = {"includes", "excludes"}


def with_example(**body: Any) -> ConfigDict:
    """Return the model config that shows this body as the example on the OpenAPI page."""
    return ConfigDict(json_schema_extra={"examples": [body]})


def clean_with(cleaner: Callable[[Any, str], Any]) -> BeforeValidator:
    """Run one of our cleaners on a field. A null passes, and the field's type says whether it may."""

    def clean(value: Any, info: ValidationInfo) -> Any:
        return None if value is None else cleaner(value, info.field_name or "")

    return BeforeValidator(clean)


def _clean_names(value: object, field: str) -> list[str]:
    return list(validation.clean_labels(value.split(",") if isinstance(value, str) else value, field))


def _clean_json_object(value: object, field: str) -> dict[str, Any]:
    if isinstance(value, str):
        value = validation.load_json(validation.clean_string(value, field), f"`{field}`")
    return validation.require_object(value, field)


def _clean_batch(value: object, field: str) -> list[Any]:
    if not (isinstance(value, list) and value):
        raise Invalid(f"`{field}` must be a list with at least one item.", field=field)
    if len(value) > limits.ITEMS:
        raise Invalid(f"`{field}` is over the limit of {limits.ITEMS:,} items.", code="too_large", field=field)
    return value


IsBatch = clean_with(_clean_batch)
Id = Annotated[str, clean_with(validation.clean_id)]
Text = Annotated[str, clean_with(validation.clean_text)]
SearchText = Annotated[str, clean_with(validation.clean_query)]
String = Annotated[str | None, clean_with(validation.clean_string)]
Label = Annotated[str | None, clean_with(validation.clean_label)]
Time = Annotated[datetime | None, clean_with(times.clean_time)]
Date = Annotated[date | None, clean_with(times.clean_date)]
Metadata = Annotated[dict[str, Any], clean_with(validation.clean_object)]
Size = Annotated[int, Field(ge=1, le=limits.ITEMS)]
# A query can hold only text, so there a list is joined by commas and an object is spelled as JSON.
Names = Annotated[list[str], clean_with(_clean_names)]
JsonObject = Annotated[dict[str, Any], clean_with(_clean_json_object)]


class RequestModel(BaseModel):
    @classmethod
    def from_request(cls, request: Any) -> Self:
        """Validate the arguments of a call that ninja did not parse, such as an action's, a signal's or a tool's."""
        try:
            return cls.model_validate(request.arguments, context={"request": request})
        except ValidationError as error:
            first = error.errors()[0]
            # Ninja's locations start with the source and the view's parameter.
            raise convert_validation_error({**first, "loc": ("body", "", *first["loc"])}) from None


class OptionsIn(RequestModel):
    """Options are screened by the table in `agents.mem0_options`.

    Clients forward options that Mem0 does not have either. Those are reported, unless going on without one could widen
    the request, or it looks like a misspelling.
    """

    operation: ClassVar[Operation] = Operation.ANY
    refuses_unknown: ClassVar[bool] = False
    reports_unknown: ClassVar[bool] = True

    @model_validator(mode="before")
    @classmethod
    def _screen(cls, data: Any, info: ValidationInfo) -> Any:
        assert info.context
        request = info.context["request"]
        sent = cls.collect_options(data, request)
        if not isinstance(sent, dict):
            raise Invalid("Each item must be a JSON object.")
        if len(sent) > limits.ITEMS:
            raise Invalid(f"The request is over the limit of {limits.ITEMS:,} options.", code="too_large")
        _require_own_ids(request, sent)
        rows = mem0_options.get_rules(cls.operation)
        target = mem0_options.get_target(request.tenant)
        accepted = [field.alias or name for name, field in cls.model_fields.items()]
        request.unapplied |= mem0_options.check_options(cls.operation, target, sent)
        kept = {}
        for name, value in sent.items():
            is_own = name in accepted and cls.operation is Operation.ANY  # A record has a `source` and a `version`.
            if name in rows and not is_own and rows[name].drops(target, value):
                continue
            if name in accepted:
                kept[name] = value
                continue
            has_effect = not mem0_options.is_neutral(value)
            is_misspelled = has_effect and _resembles(name, (rows.keys() & accepted) | _PRIVACY_FILTERS)
            if cls.refuses_unknown or is_misspelled or _resembles(name, _NARROWING):
                raise Invalid(
                    f"This route cannot apply the option {quote_name(name)}, and will not ignore it. "
                    f"It takes {', '.join(accepted)}.",
                    code="unknown_option",
                )
            if cls.reports_unknown and has_effect:
                request.unapplied[name] = "This route has no such option."
        return kept

    @classmethod
    def collect_options(cls, data: Any, request: AgentRequest) -> Any:
        return data


class ArgumentsIn(OptionsIn):
    """A route's arguments. Whether it declares them as its query or its body, they are read from both."""

    org_id: str | None = Field(None, description="If sent, it must be the key's org: its slug, or its id at Mem0.")
    project_id: str | None = Field(None, description="If sent, it must be the key's project, in the same way.")
    app_id: Id | None = Field(None, description="Keeps to one app. An app's key may name only its own.")

    @classmethod
    def collect_options(cls, data: Any, request: AgentRequest) -> Any:
        return request.arguments


def _require_own_ids(request: AgentRequest, sent: dict[str, Any]) -> None:
    """Refuse a confined key that names another person, even where its profile would put its own in their place."""
    if request.access.confinement:
        for name, kind in (("user_id", "user_id"), ("entityId", "user_id"), ("app_id", "app_id")):
            if isinstance(sent.get(name), str | int):
                confinement.require_own_ids(request.access, **{kind: str(sent[name]).strip()})


def _resembles(name: str, known: Iterable[str]) -> bool:
    return len(name) <= limits.ID_LENGTH and bool(get_close_matches(name.lower(), known, n=1, cutoff=0.8))
