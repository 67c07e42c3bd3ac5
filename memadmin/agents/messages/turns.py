"""Reads a message, with its images and documents, as Mem0, OpenAI, Anthropic, Gemini or LangChain spells it."""

from dataclasses import dataclass, replace
from typing import Any

from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, TooLarge

SPEAKERS = ("user", "assistant")
ROLES = {role: role for role in (*SPEAKERS, "system", "developer", "tool", "function")}
ROLES |= {"human": "user", "ai": "assistant", "model": "assistant"}
# These types say nothing about who speaks.
_PLAIN_TYPES = ("", "message", "text", "chat")
# OpenAI's Responses list these beside the messages, and LangGraph its removals. Nobody said them.
_UNSPOKEN_TYPES = (
    *("reasoning", "reasoning_deadline", "item_reference", "compaction", "compaction_trigger", "program"),
    *("configuration_update", "current_time_reminder", "remove", "removemessage", "tool_use", "tool_result"),
)
_UNSPOKEN_ENDINGS = ("_call", "_output", "_list_tools", "_approval_request", "_approval_response")
# Other frameworks' names for `role`.
_SPEAKER_KEYS = ("author", "sender", "speaker", "from", "source")
# Thinking and attached documents can have a `text` too.
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_BESIDE_THE_CONTENT = ("tool_calls", "function_call", "images", "attachments")

_MEM0_TYPES = ("image_url", "pdf_url", "txt_url", "mdx_url")
_OTHER_TYPES = ("image", "input_image", "document", "file", "input_file", "audio", "input_audio", "video")
_LANGCHAIN_DOCUMENT = "text-plain"
_GEMINI_KEYS = ("inline_data", "inlineData", "file_data", "fileData")
_FROM_URL_SAFE = str.maketrans("-_", "+/")  # Gemini's Python client writes base64 in that alphabet.
_BY_MEDIA_TYPE = {"application/pdf": "pdf_url", "text/plain": "txt_url", "text/markdown": "mdx_url"}

Attachment = dict[str, Any] | None  # None is one that Mem0 has no spelling for, such as a sound.


@dataclass(frozen=True, repr=False)
class Turn:
    role: str
    text: str | None  # None for an image, a document or a tool call. It starts with the speaker's name, if any.
    attachments: tuple[Attachment, ...] = ()
    flaw: str = ""  # The field of an assistant's turn that is not text. It spoils only an add that keeps the turn.
    is_named: bool = False

    @property
    def speaker(self) -> str:
        return (self.text or "").partition(": ")[0] if self.is_named else ""

    @property
    def words(self) -> str:
        """The text without the speaker's name."""
        return (self.text or "").partition(": ")[2] if self.is_named else self.text or ""

    def require_readable(self) -> None:
        if self.flaw:
            raise Invalid(f"`{self.flaw}` must be text.", field=self.flaw)


def clean_turns(messages: object, field: str) -> list[Turn]:
    """Read a list of messages, or one. Text is left unchecked, since only a turn that is kept may spoil an add."""
    items = messages if isinstance(messages, list) else [messages]
    if not items:
        raise Invalid(f"`{field}` is empty.", field=field)
    if len(items) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} messages.", field=field)
    turns = [_read_turn(item, f"{field}[{place}]") for place, item in enumerate(items)]
    if not any(_has_words(turn.text) for turn in turns):
        return turns
    # In a conversation, a blank message is what is left of a photo or a tool call. A bare string never is.
    return [
        turn if isinstance(item, str) or _has_words(turn.text) else replace(turn, text=None)
        for item, turn in zip(items, turns, strict=True)
    ]


def _read_turn(item: object, field: str) -> Turn:
    if isinstance(item, str):
        return Turn("user", item)
    message = _unwrap_message(item, field)
    role = _read_role(message, field)
    if role not in SPEAKERS:
        return Turn(role, None)
    attachments = tuple(_convert_part(part) for part in _get_parts(message) if _is_attachment(part))
    if message.get("images") or message.get("attachments"):
        attachments += (None,)
    text = None
    try:
        text = _read_text(message, role, f"{field}.content")
        if not _has_words(text):
            return Turn(role, None if any(message.get(key) for key in _BESIDE_THE_CONTENT) else text, attachments)
        name = _read_name(message, f"{field}.name")
    except Invalid as problem:
        if role == "user":
            raise
        return Turn(role, text, attachments, flaw=problem.field or field)
    return Turn(role, f"{name}: {text}" if name else text, attachments, is_named=bool(name))


def _unwrap_message(item: object, field: str) -> dict[str, Any]:
    """Undo LangChain's wrappings: a pair, `dumpd` and `messages_to_dict`."""
    match item:
        case [str() as role, content]:
            return {"role": role, "content": content}
        case {"lc": _, "id": [*_, str() as class_name], "kwargs": dict() as message}:
            return message | {"type": class_name}
        case {"type": str() as kind, "data": dict() as message, **rest} if "content" not in rest:
            return message | {"type": kind}
        case dict():
            return item
    raise Invalid(f"`{field}` must be text, or an object with `role` and `content`.", field=field)


def _read_role(message: dict[str, Any], field: str) -> str:
    kind = str(message.get("type") or "").lower()
    if kind in _UNSPOKEN_TYPES or kind.endswith(_UNSPOKEN_ENDINGS):
        return "tool"
    if message.get("role") not in (None, ""):
        key = "role"
        speaker = validation.clean_label(message["role"], f"{field}.role").lower()
    elif not kind and message.keys() - {"type"} == {"id"}:  # A reference to an item of OpenAI's Responses.
        return "tool"
    else:
        key, speaker = _infer_role(message, kind)
    if speaker not in ROLES:
        raise Invalid(f"`{field}.{key}` does not say who speaks. Send a `role`: {', '.join(ROLES)}.", field=field)
    return ROLES[speaker]


def _infer_role(message: dict[str, Any], kind: str) -> tuple[str, str]:
    """Return the field that stands in for `role`, and what it says."""
    stem = kind.removesuffix("chunk").removesuffix("message")  # LangChain's classes, such as AIMessageChunk.
    if stem not in _PLAIN_TYPES:
        return "type", stem
    for key in _SPEAKER_KEYS:
        speaker = str(message.get(key)).lower()
        if speaker in ROLES:
            return key, speaker
        if speaker == "bot":
            return key, "assistant"
    if kind == "textmessage":  # AutoGen's, whose `source` may be the name of any agent.
        return "source", ""
    return "type", "user"


def _get_parts(message: dict[str, Any]) -> list[Any]:
    content = message.get("content")
    if content in (None, "") and message.get("parts") is not None:
        content = message["parts"]
    return content if isinstance(content, list) else [content]


def _read_text(message: dict[str, Any], role: str, field: str) -> str | None:
    if message.get("content") is None and message.get("parts") is None:
        if role != "user":
            return None
        if not any(key in message for key in ("content", "parts", *_BESIDE_THE_CONTENT)):
            raise Invalid(f"`{field}` is missing.", field=field)
        return ""
    texts = [_get_part_text(part) for part in _get_parts(message)]
    if not all(isinstance(text, str | None) for text in texts):
        raise Invalid(f"`{field}` must be text.", field=field)
    joined = "\n".join(text for text in texts if text)
    return joined if _has_words(joined) or (texts and None not in texts) else None


def _get_part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    return part.get("text") if part.get("type") in _TEXT_PARTS and not part.get("thought") else None


def _read_name(message: dict[str, Any], field: str) -> str:
    """Return the speaker's name on one line, so that it cannot pass for another turn."""
    name = message.get("name")
    if name is None:
        return ""
    if type(name) not in (str, int):
        raise Invalid(f"`{field}` must be text.", field=field)
    return " ".join(str(name).split())


def _has_words(text: str | None) -> bool:
    return bool(text and text.strip())


def _is_attachment(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    if part.get("type") in (*_MEM0_TYPES, *_OTHER_TYPES, _LANGCHAIN_DOCUMENT):
        return True
    return any(part.get(key) for key in _GEMINI_KEYS)  # A dump has each of these keys, as null.


def _convert_part(part: dict[str, Any]) -> Attachment:
    """Return an attachment as Mem0 Platform spells it."""
    match part:
        case {"type": kind} if kind in _MEM0_TYPES:
            file = part.get(kind)
            return _build_attachment(kind, file.get("url") if isinstance(file, dict) else file)
        case (
            {"type": "input_image", "image_url": url}
            | {"type": "image", "source": {"url": url}}
            | {"type": "image", "url": str() as url}
        ):
            return _build_attachment("image_url", url)
        case {"type": "document", "source": {"url": url}}:
            return _build_attachment("pdf_url", url)
        case (
            {"source": {"type": "base64", "media_type": str() as media_type, "data": str() as data}}
            | {"inline_data": {"mime_type": str() as media_type, "data": str() as data}}
            | {"inlineData": {"mimeType": str() as media_type, "data": str() as data}}
            | {"mime_type": str() as media_type, "base64": str() as data}
        ):
            data = data.translate(_FROM_URL_SAFE)
            if media_type.startswith("image/"):
                return _build_attachment("image_url", f"data:{media_type};base64,{data}")
            if media_type in _BY_MEDIA_TYPE:
                return _build_attachment(_BY_MEDIA_TYPE[media_type], data)
    return None


def _build_attachment(kind: str, url: object) -> Attachment:
    try:
        cleaned = validation.clean_string(url, "url")
    except Invalid:  # A flaw in an attachment must not lose the words beside it.
        return None
    return {"type": kind, kind: {"url": cleaned}} if cleaned.strip() else None
