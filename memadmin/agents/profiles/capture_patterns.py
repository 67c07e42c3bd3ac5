"""Matches a signal's type against a capture pattern, without backtracking."""


def matches(pattern: str, signal_type: str) -> bool:
    """A final `.*` stands for the rest at any depth. Any other `*` stops at a dot."""
    wanted, parts = pattern.split("."), signal_type.split(".")
    if pattern.endswith(".*"):
        parts = parts[: len(wanted)]
    return len(wanted) == len(parts) and all(map(_part_matches, wanted, parts))


def _part_matches(pattern: str, part: str) -> bool:
    if "*" not in pattern:
        return pattern == part
    head, *middle, tail = pattern.split("*")
    if len(head) + len(tail) > len(part) or not (part.startswith(head) and part.endswith(tail)):
        return False
    rest = part[len(head) : len(part) - len(tail)]
    for piece in filter(None, middle):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True
