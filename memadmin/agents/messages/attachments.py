"""Reads the images and documents in a message, and spells them as Mem0 Platform takes them."""

from typing import Any

from memadmin.core import validation
from memadmin.core.errors import Invalid

_MEM0_TYPES = ("image_url", "pdf_url", "txt_url", "mdx_url")
_OTHER_TYPES = ("image", "input_image", "document", "file", "input_file", "audio", "input_audio", "video")
_LANGCHAIN_DOCUMENT = "text-plain"
_GEMINI_KEYS = ("inline_data", "inlineData", "file_data", "fileData")
_FROM_URL_SAFE = str.maketrans("-_", "+/")  # Gemini's Python client writes base64 in that alphabet.
_BY_MEDIA_TYPE = {"application/pdf": "pdf_url", "text/plain": "txt_url", "text/markdown": "mdx_url"}

Attachment = dict[str, Any] | None  # None is one that Mem0 has no spelling for, such as a sound.


def read_attachments(parts: list[Any]) -> tuple[Attachment, ...]:
    return tuple(_convert_part(part) for part in parts if isinstance(part, dict) and _is_attachment(part))


def _is_attachment(part: dict[str, Any]) -> bool:
    if part.get("type") in (*_MEM0_TYPES, *_OTHER_TYPES, _LANGCHAIN_DOCUMENT):
        return True
    return any(part.get(key) for key in _GEMINI_KEYS)  # A dump has each of these keys, as null.


def _convert_part(part: dict[str, Any]) -> Attachment:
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
