"""Asks an OpenAI-compatible endpoint for the facts in some messages, under the project's and the add's instructions."""

from collections.abc import Mapping, Sequence
from typing import Any

import httpx
from django.conf import settings

from memadmin.agents.extraction.models import Extractor
from memadmin.agents.extraction.prompts import CATEGORIES, ExtractionPrompt
from memadmin.agents.extraction.replies import ExtractedFact, read_facts
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, TooLarge, Unavailable
from memadmin.core.outbound import ExternalService
from memadmin.core.secrets import decrypt

_ANY_JSON = {"type": "json_object"}

# Tokens for an answer. A reasoning model's thinking counts too, so an answer that is cut off gets the next budget.
BUDGETS = (4_096, 32_768)
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
_DECLINED = ("content_filter", "refusal", "sensitive")
# OpenAI and Groq may answer 400 to a budget that ran out.
_OUT_OF_TOKENS = ("model output limit was reached", "max completion tokens reached")
_NO_SYSTEM_ROLE = ("system role not supported", "developer instruction is not enabled", "does not support 'system'")


def build_service(extractor: Extractor) -> ExternalService:
    headers = (("Authorization", f"Bearer {decrypt(extractor.encrypted_key)}"),) if extractor.encrypted_key else ()
    return ExternalService("The extractor", extractor.url, headers, is_refusal=_is_refusal)


def extract_facts(extractor: Extractor, prompt: ExtractionPrompt, *, again: bool = False) -> list[ExtractedFact]:
    """Return the turns' facts. Set `again` after a malformed answer, as the same prompt would get the same one."""
    body = {"model": extractor.model, "messages": prompt.build_messages(again=again)}
    service = build_service(extractor)
    for budget in BUDGETS:
        content, finish_reason = _request_completion(service, body, budget, prompt.build_reply_format())
        if finish_reason not in _CUT_OFF:
            return read_facts(content, len(prompt.turns), [*prompt.categories], prompt.known_ids)
    raise Unavailable(
        "The extractor's model was cut off before it had answered. Give it a larger context, or less thinking to do.",
        code="extractor_cut_off",
    )


def is_temporary(failure: Unavailable) -> bool:
    """Say whether waiting may help. Gemini and Azure call a limit for one minute a quota, so every quota counts."""
    return failure.is_transient or failure.code in ("backend_quota", "backend_down", "backend_timeout", "backend_busy")


def _is_refusal(response: httpx.Response) -> bool:
    """Say whether the request itself was refused. Servers built on llama.cpp answer 500 to an option they lack."""
    if response.status_code == 500:
        return _mentions(response, ("response_format", *_NO_SYSTEM_ROLE))
    return response.status_code in (400, 413, 422)  # Groq counts the budget in a request's size.


def _mentions(response: httpx.Response, phrases: Sequence[str]) -> bool:
    return any(phrase in response.text.lower() for phrase in phrases)


def _request_completion(
    endpoint: ExternalService, body: dict[str, Any], budget: int, reply_format: dict[str, Any]
) -> tuple[object, str]:
    """Return what the model said, and why it stopped."""
    options: dict[str, Any] = {"temperature": 0, "max_tokens": budget, "response_format": reply_format}
    while True:
        response = endpoint.call("POST", "/chat/completions", body=body | options, seconds=settings.EXTRACTOR_SECONDS)
        if not _is_refusal(response):
            return _read_completion(endpoint, response)
        if _mentions(response, ["content_filter"]):
            raise _declined_error()
        if _mentions(response, _OUT_OF_TOKENS):
            return None, "length"
        if _mentions(response, _NO_SYSTEM_ROLE) and len(body["messages"]) > 1:
            joined = "\n\n".join(message["content"] for message in body["messages"])
            body = body | {"messages": [{"role": "user", "content": joined}]}
        elif options:
            options = _simplify_options(options, response.text.lower())
        else:
            return _read_completion(endpoint, response)


def _simplify_options(options: dict[str, Any], complaint: str) -> dict[str, Any]:
    """Give up the option that the complaint names, and the schema last. Some endpoint or model refuses each."""
    simpler = dict(options)
    named = [name for name in options if name in complaint]
    tuning = [name for name in options if name != "response_format"]
    has_schema = options.get("response_format", _ANY_JSON) != _ANY_JSON
    if "max_tokens" in options and "max_completion_tokens" in complaint:
        simpler["max_completion_tokens"] = simpler.pop("max_tokens")
    elif has_schema and ("response_format" in named or "schema" in complaint):
        simpler["response_format"] = _ANY_JSON
    else:
        for name in named or tuning or options:
            del simpler[name]
    return simpler


def _read_completion(endpoint: ExternalService, response: httpx.Response) -> tuple[object, str]:
    if response.status_code == 408:
        raise endpoint.make_timeout_error()
    if response.is_error and _mentions(response, ("context length", "context size", "context window", "too large")):
        message = "The extractor's model has no room for the messages and the instructions. Give it a larger context."
        raise Unavailable(message, code="extractor_refused")
    if response.is_error:
        raise Unavailable(
            f"{endpoint.name} answered {response.status_code}. Check the model's name, the key, and the URL, "
            "which usually ends in /v1.",
            code="extractor_refused",
        )
    answer = endpoint.json(response)
    try:
        if answer.get("error"):  # A router has sent its 200 by the time that the model behind it fails.
            raise _broken_off_error()
        choice = answer["choices"][0]
        finish_reason = str(choice.get("finish_reason")).lower()
        if finish_reason in _BROKEN_OFF:
            raise _broken_off_error()
        if finish_reason.startswith(_DECLINED) or choice["message"].get("refusal"):
            raise _declined_error()
        content = choice["message"].get("content")
        if isinstance(content, list):  # Mistral's reasoning models answer in parts, of which some are thinking.
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (LookupError, TypeError, AttributeError):
        raise endpoint.make_garbled_error() from None
    return content, finish_reason


def _broken_off_error() -> Unavailable:
    return Unavailable("The extractor's model failed while it was answering.", code="backend_down")


def _declined_error() -> Unavailable:
    message = "The extractor's model, or its content filter, declined to read the messages."
    return Unavailable(message, code="extractor_declined")


def choose_guidance(options: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that guide this add. As at Mem0, the agent's instructions are for its own memories."""
    guidance = {name: options.get(name) for name in ("includes", "excludes", "custom_instructions", CATEGORIES)}
    if options.get("agent_custom_instructions") and fields.get("agent_id") and not fields.get("user_id"):
        guidance["custom_instructions"] = options["agent_custom_instructions"]
    return {name: value for name, value in guidance.items() if value}


def clean_instructions(value: object, field: str) -> str:
    text = validation.clean_string(value, field).replace("\r\n", "\n").strip()
    if len(text.encode()) > limits.TEXT_BYTES:
        raise TooLarge(f"`{field}` is over the limit of {limits.TEXT_BYTES // limits.KIB} KiB.", field=field)
    return text


def clean_categories(value: object, field: str) -> list[dict[str, str]]:
    """Read a list of objects that give names and their descriptions. One object, or a list of names, will do."""
    value = validation.clean_json(value, field)
    described: dict[str, str] = {}
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, str | dict):
            raise Invalid(f"`{field}` must be a list of objects, each with a name and its description.", field=field)
        for name, description in ({item: item} if isinstance(item, str) else item).items():
            described[validation.clean_label(name, field)] = clean_instructions(description or name, field)
    if len(described) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} items.", field=field)
    return [{name: description} for name, description in described.items()]
