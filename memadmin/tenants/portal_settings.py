"""What a tenant chooses about the portal: the acts that it offers, and the sites that may frame it.

Each is stored as words with spaces between. A blank is inherited, so `NONE` stands for an empty list.
"""

import re

from django.conf import settings
from django.db import models

from memadmin.core.errors import Invalid

NONE = "none"
_ORIGIN = re.compile(r"(?P<scheme>https?)://(?P<host>[a-z0-9-]+(\.[a-z0-9-]+)*)(:[0-9]{1,5})?")


class PortalAct(models.TextChoices):
    CORRECT = "correct", "Correct a memory"
    FORGET = "forget", "Forget a memory"
    PAUSE = "pause", "Pause remembering"
    DOWNLOAD = "download", "Download their data"
    ERASE = "erase", "Ask for everything to be erased"


def split_list(text: str | None) -> list[str]:
    words = (text or "").lower().replace(",", " ").split()
    return [] if words == [NONE] else list(dict.fromkeys(words))


def clean_acts(text: str) -> str:
    acts = split_list(text)
    if not set(acts) <= set(PortalAct.values):
        message = f"`portal_acts` takes any of {', '.join(PortalAct.values)}, or else `{NONE}`."
        raise Invalid(message, field="portal_acts")
    return _join_list([act for act in PortalAct.values if act in acts], text)


def clean_origins(text: str) -> str:
    origins = [origin.removesuffix("/") for origin in split_list(text)]
    for origin in origins:
        match = _ORIGIN.fullmatch(origin)
        if not match:
            message = "Write each site like https://app.example.com, with no path and no wildcard."
            raise Invalid(message, field="frame_origins")
        is_loopback = match["host"] in ("localhost", "127.0.0.1")
        if match["scheme"] == "http" and settings.BASE_URL.startswith("https://") and not is_loopback:
            raise Invalid("A site that frames the portal must use https.", field="frame_origins")
    return _join_list(origins, text)


def _join_list(words: list[str], typed: str) -> str:
    return " ".join(words) or (NONE if typed.strip() else "")
