"""Tells a caller which of its options a call went on without."""

from collections.abc import Mapping

from memadmin.agents.filters.conditions import quote_name
from memadmin.agents.mem0_options import ATTACHMENTS

HEADER = "Memadmin-Notice"
_MAX_NAMES = 5


def format_notices(unapplied: Mapping[str, str]) -> list[str]:
    """Return one notice for each reason. `unapplied` gives the reason for each option."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in unapplied.items():
        names_by_reason.setdefault(reason, []).append(
            "images and documents" if name == ATTACHMENTS else quote_name(name)
        )
    return [f"Not applied: {_join_names(names)}. {reason}" for reason, names in names_by_reason.items()]


def _join_names(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more
