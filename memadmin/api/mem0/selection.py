"""The arguments by which a search or a list chooses memories."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation, field_validator

from memadmin.agents.filters.conditions import quote_name
from memadmin.agents.filters.filter_parser import mentions_any_key, parse_filters
from memadmin.agents.profiles.default_scope import SCOPE_IDS, narrow_to_default_scope
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, JsonObject, Names, clean_with
from memadmin.api.mem0 import schemas
from memadmin.backends.filters import Filter
from memadmin.core.errors import Invalid
from memadmin.core.times import clean_time
from memadmin.memories.read.scopes import OWNER_FIELDS

FLAGS = ("show_expired", "latest_only", "include_merged")


def _check_time(value: object, field: str) -> object:
    """Check a time, but keep its spelling, which says whether it means a whole day."""
    clean_time(value, field)
    return value


Owner = SkipValidation[str | None]  # The filter's parser cleans it, and lets the wildcard through.
Moment = Annotated[str | int | float | None, clean_with(_check_time)]


class SelectionIn(ArgumentsIn):
    filters: JsonObject | None = Field(None, description="Mem0's filter grammar. Other options are ANDed with it.")
    user_id: Owner = None
    agent_id: Owner = None
    run_id: Owner = None
    app_id: Owner = None
    memory_ids: Names | None = None
    ids: Names | None = Field(None, description="The same as `memory_ids`.")
    categories: Names | None = Field(None, description="Has any of these.")
    metadata: JsonObject | None = None
    keywords: str | None = Field(None, description="The text contains this, in any letter case.")
    start_date: Moment = Field(None, description="Created then or later.")
    end_date: Moment = Field(None, description="Created then or earlier. A date with no time includes that day.")
    show_expired: bool | None = False
    latest_only: bool | None = Field(None, description="Leaves out the memories that a newer one has superseded.")
    include_merged: bool | None = Field(None, description="Also gives those that were merged into another.")
    fields: Names | None = Field(None, description="Answer with only these fields, and `id`.")
    output_format: str | None = Field(None, description="`v1.1` wraps a bare array as `results`.")

    @field_validator("fields")
    @classmethod
    def _require_known_fields(cls, fields: list[str] | None) -> list[str] | None:
        for name in fields or []:
            if name not in schemas.HitOut.__annotations__:
                raise Invalid(f"A memory has no field {quote_name(name)}.", field="fields")
        return fields

    def get_flags(self) -> dict[str, Any]:
        return {name: bool(getattr(self, name)) for name in FLAGS}

    def build_filter(self, request: AgentRequest) -> Filter:
        """Return the filter that is asked for, within the profile's default scope unless the agent names another."""
        # An id that is sent as null goes to the parser, which refuses it: dropping it would widen the read.
        owners = {owner.value: getattr(self, owner) for owner in OWNER_FIELDS if owner in self.model_fields_set}
        others: list[tuple[str, Any]] = [
            ("memory_ids", self.memory_ids),
            ("memory_ids", self.ids),
            ("categories", self.categories or None),
            ("metadata", self.metadata or None),
            ("keywords", self.keywords or None),
            ("created_at", None if self.start_date is None else {"gte": self.start_date}),
            ("created_at", None if self.end_date is None else {"lte": self.end_date}),
        ]
        given = ({key: value} for key, value in others if value is not None)
        where = parse_filters(request.tenant, self.filters or {}, owners, *given)
        names_a_scope = any(mentions_any_key(source, SCOPE_IDS) for source in (owners, self.filters or {}))
        if names_a_scope and not (request.sender and request.sender.typed_arguments):
            return where
        return narrow_to_default_scope(request.key.agent, request.sender, where)
