"""The table of Mem0's options, which says what each backend does with each. `docs/options.md` shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

from memadmin.core.errors import Invalid
from memadmin.tenants.models import Connection, Tenant


class Operation(StrEnum):
    ADD = "Add"
    SEARCH = "Search"
    LIST = "List"
    UPDATE = "Update"
    DELETE = "Delete"
    DELETE_ALL = "Delete all"
    BATCH = "Batches"
    FEEDBACK = "Feedback"
    BROWSE = "Entities and events"
    READ_PROJECT = "Read the project"
    UPDATE_PROJECT = "Update the project"
    ANY = "Every route"


class OptionTarget(StrEnum):
    """What carries out a call."""

    LOCAL = "Built-in store"
    PLATFORM = "Mem0 Platform"
    SERVER = "Mem0 server"
    VERBATIM = "No extraction"  # An add whose messages are stored as they are, on any backend.


class Handling(StrEnum):
    APPLIED = "Applied"
    PASSED_ON = "Passed on"
    HINT = "Passed over"  # It changes neither what is stored nor what matches.
    REPORTED = "Reported"  # The call goes on without it, and its answer says so.
    REFUSED = "Refused"


APPLIED, PASSED_ON, HINT, REPORTED, REFUSED = Handling


@dataclass(frozen=True)
class OptionRule:
    names: str  # With spaces between them.
    local: Handling
    platform: Handling
    server: Handling
    verbatim: Handling
    note: str = ""  # Where the option is refused or reported, the caller reads this.

    def handling(self, target: OptionTarget) -> Handling:
        return dict(zip(OptionTarget, (self.local, self.platform, self.server, self.verbatim), strict=True))[target]

    def drops(self, target: OptionTarget, value: object) -> bool:
        """Say whether a checked call goes on as if this value had not been sent."""
        if self.handling(target) not in (APPLIED, PASSED_ON):
            return True
        return self.platform is PASSED_ON and value in ("", [], {})


def _everywhere(names: str, handling: Handling, note: str = "") -> OptionRule:
    return OptionRule(names, handling, handling, handling, handling, note)


def _platform_only(names: str, elsewhere: Handling, note: str) -> OptionRule:
    return OptionRule(names, elsewhere, PASSED_ON, elsewhere, elsewhere, note)


# Images and documents come inside `messages`, and have a row as if they were an option.
ATTACHMENTS = "attachments"

_IDS = "user_id agent_id run_id app_id"
_PAGES = "page page_size offset limit top_k"
_SELECTION = (
    _everywhere(f"filters {_IDS} memory_ids ids categories metadata keywords start_date end_date", APPLIED),
    _everywhere("show_expired fields output_format", APPLIED),
    _everywhere("latest_only include_merged", APPLIED, "Only Mem0 Platform merges memories."),
)

OPTION_TABLE: dict[Operation, tuple[OptionRule, ...]] = {
    Operation.ADD: (
        _everywhere(f"{_IDS} filters", APPLIED, "Beside a `user_id`, Mem0 Platform's facts get no `agent_id`."),
        _everywhere("messages metadata categories timestamp expiration_date immutable", APPLIED),
        _everywhere("infer deduced_memories async_mode output_format", APPLIED),
        OptionRule("includes excludes", APPLIED, PASSED_ON, PASSED_ON, REFUSED),
        OptionRule("custom_instructions agent_custom_instructions", APPLIED, PASSED_ON, PASSED_ON, REPORTED),
        OptionRule(
            "custom_categories", APPLIED, PASSED_ON, REPORTED, REPORTED, "To label memories, send `categories`."
        ),
        _platform_only(ATTACHMENTS, REPORTED, "Only Mem0 Platform reads them, as it extracts. Describe them in text."),
        _platform_only("structured_data_schema", REFUSED, "Send structured values in `metadata`."),
        _platform_only("prompt_profile_id", REFUSED, "Send the profile's text in `custom_instructions`."),
        _platform_only(
            "temporal_reasoning timezone observation_date observation_datetime",
            REFUSED,
            "To date the memories, send `timestamp`.",
        ),
        OptionRule("force_add_only", APPLIED, REPORTED, REPORTED, APPLIED, "What Mem0 extracts may supersede facts."),
        _everywhere("batch_size", HINT),
        _everywhere("filter_memories top_k threshold rerank", HINT, "They mean something only in a search."),
    ),
    Operation.SEARCH: (
        _everywhere("query top_k limit threshold", APPLIED),
        *_SELECTION,
        OptionRule("rerank", APPLIED, PASSED_ON, HINT, HINT, "The built-in store reports it until its reranker is on."),
        _platform_only("keyword_search", HINT, "A search always goes by words as well as by meaning."),
        OptionRule("reference_date", APPLIED, PASSED_ON, REFUSED, REFUSED, "Send `start_date` and `end_date` instead."),
        _platform_only("filter_memories", REFUSED, "To leave out weak hits, send `threshold`."),
        _everywhere("infer async_mode", HINT, "They mean something only in an add."),
        _everywhere("only_metadata_based_search", REFUSED, "List the memories with `metadata` instead."),
        _everywhere("page page_size", REFUSED, "A search has no pages. Send `top_k`."),
    ),
    Operation.LIST: (*_SELECTION, _everywhere(_PAGES, APPLIED)),
    Operation.UPDATE: (_everywhere("text memory metadata categories timestamp expiration_date", APPLIED),),
    Operation.DELETE: (
        _everywhere("delete_linked", APPLIED, "The memories that this one superseded or merged go to the trash too."),
    ),
    Operation.DELETE_ALL: (_everywhere(f"{_IDS} filters metadata", APPLIED),),
    Operation.BATCH: (_everywhere("memories", APPLIED, "An item takes `memory_id`, and the options of an update."),),
    Operation.FEEDBACK: (
        _everywhere("memory_id", APPLIED),
        OptionRule("feedback feedback_reason", APPLIED, PASSED_ON, APPLIED, APPLIED, "Staff see it on every backend."),
    ),
    Operation.BROWSE: (_everywhere(_PAGES, APPLIED),),
    Operation.READ_PROJECT: (_everywhere("fields", APPLIED),),
    Operation.UPDATE_PROJECT: (
        _everywhere("custom_instructions", APPLIED, "An app's key sets the app's own."),
        _everywhere("custom_categories", APPLIED, "It needs a project's key."),
        _everywhere("agent_custom_instructions", REFUSED, "Send it with each add."),
        _everywhere("name description", REFUSED, "Staff manage projects in the dashboard."),
        _everywhere(
            "decay enable_graph memory_depth multilingual retrieval_criteria usecase_setting",
            REFUSED,
            "There is no such setting here. Leave it out.",
        ),
    ),
    Operation.ANY: (
        _everywhere("org_id project_id app_id", APPLIED, "One that names another tenant gets 403."),
        _everywhere("source version api_version org_name project_name output_format keyword_search", HINT),
        _everywhere("host mem0ApiKey", HINT, "Version 2 of Vercel's provider sends its whole configuration."),
        _everywhere("enable_graph", HINT, "Mem0 ignores it too, and `relations` is always empty."),
    ),
}


@cache
def get_rules(operation: Operation) -> dict[str, OptionRule]:
    """Return the rules that apply to an operation, by option."""
    rules = (*OPTION_TABLE[Operation.ANY], *OPTION_TABLE[operation])
    return {name: rule for rule in rules for name in rule.names.split()}


def get_target(tenant: Tenant) -> OptionTarget:
    if not tenant.remote:
        return OptionTarget.LOCAL
    return OptionTarget.PLATFORM if tenant.remote.kind == Connection.Kind.PLATFORM else OptionTarget.SERVER


def is_neutral(value: object) -> bool:
    """Say whether a value asks for nothing. A query spells false as text."""
    if isinstance(value, str):
        return value.strip().lower() in ("", "false")
    return value is None or value is False or value in ([], {})


def check_options(
    operation: Operation, target: OptionTarget, options: Mapping[str, Any], *, cause: str = ""
) -> dict[str, str]:
    """Raise for an option that the target refuses, and return the reason for each that it reports as unapplied.

    `cause` is given to the caller in place of the table's notes.
    """
    unapplied = {}
    for name, rule in get_rules(operation).items():
        if name not in options or is_neutral(options[name]):
            continue
        reason = cause or rule.note
        if rule.handling(target) is REFUSED:
            raise Invalid(f"`{name}` cannot be applied here. {reason}", code="unsupported", field=name)
        if rule.handling(target) is REPORTED:
            unapplied[name] = reason
    return unapplied


def get_forwarded_options(operation: Operation, target: OptionTarget, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the options that the backend itself applies."""
    rules = [(name, rule) for name, rule in get_rules(operation).items() if rule.platform is PASSED_ON]
    names = [name for name, rule in rules if rule.handling(target) in (APPLIED, PASSED_ON)]
    return {name: options[name] for name in names if options.get(name) is not None}
