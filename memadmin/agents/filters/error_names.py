"""Names a caller's own key or operator in an error."""

import re

# Short and without spaces, so that a sentence or an API key in the wrong place is not repeated.
_PLAIN = re.compile(r"[\w.$<>=!~-]{1,40}", re.ASCII)


def quote_name(name: str) -> str:
    return f"`{name}`" if _PLAIN.fullmatch(name) else "(its name is not shown)"
