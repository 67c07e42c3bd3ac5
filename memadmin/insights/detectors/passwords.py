"""Finds a password, a passcode or a PIN that a text gives away. Merely speaking of one is not enough."""

from collections.abc import Iterator

import regex

_NAME = regex.compile(
    r"(?i)(?<![\p{Latin}\d])(?:(?P<numeric>pin(?: code| number)?|passcode|(?:door|alarm|gate|unlock|safe|access) code"
    r"|code to unlock)|pass ?w(?:or|r)?d|passphrase|pwd?|pass(?= is|:)|credentials|log ?in(?= is|:)|(?:log"
    r"|sign)s? in with"
    r"|passwort|kennwort|contraseña|mot de passe|senha|wachtwoord|пароль)(?![\p{Latin}])|パスワード|密码|暗証番号"
)
_TOKEN = regex.compile(r"""(?<![!-~])[!-~]{4,64}(?![!-~\p{Latin}])""")
_EDGES = "\"'`.,;:()?"
_GIVES = regex.compile(
    r"""(?i)(?: (?:for|to|on) (?:\w+ ){1,3}?)?(?: ?(?:is|was|ist|es|est) | ?[:=] ?)"""
    r"""(?:["“'](?P<value>[^"”'\n]{4,64})["”']|(?P<value>[a-z]{9,64}"""
    r"""|(?<=phrase is )(?:[a-z]+ ){3,7}[a-z]+)(?= *(?:$|[.,;])))"""
)
_ORDINARY_WORD = regex.compile(r"\w*(?:ed|ing|ble|ive|ent|ect|ory|ary|ure|ate|ly|ten|own|where|ous|al|ic|mine)")
_OTHER_NUMBER = regex.compile(
    r"(?i)\b(?:ticket|order|case|error|version|in|since|until|ref\w*|over|post\w*|deliver\w*)\b"
)
_NAMES_ANOTHER_THING = regex.compile(
    r"(?i)\b(?:ticket|order|case|error|version|ref\w*|invoice|model|on|for|from|in|at|of|via)(?: my| the| an?)?[ #:]+$"
)
_NO_SECRET = regex.compile(
    r"(?i)[\w.+-]+@[\w-]+\.[\w.]+|https?:.*|\d+-\w+|1password|[a-z]+(?:[-'/][a-z]+)?|[\d.:/-]+|\[redacted\]"
)
_REACH = 45  # Characters on each side of the name.


def find_passwords(text: str) -> Iterator[str]:
    for name in _NAME.finditer(text):
        given = _GIVES.match(text, name.end())
        if given and not name["numeric"] and not _ORDINARY_WORD.fullmatch(given["value"]):
            yield given["value"]
            continue
        start = max(name.start() - _REACH, 0)
        nearby = text[start : name.start()] + " " * len(name[0]) + text[name.end() : name.end() + _REACH + 64]
        for token in _TOKEN.finditer(nearby.replace("=", " ")):
            value = token[0].strip(_EDGES)
            if token.start() < name.end() - start + _REACH and _is_secret(value, nearby, token.start(), name):
                yield value


def _is_secret(value: str, nearby: str, position: int, name: regex.Match[str]) -> bool:
    if regex.fullmatch(r"\d{4,12}#?", value):
        is_given = name["numeric"] or regex.search(r"(?i)(?:is|to|[:=是は]) ?$", nearby[:position])
        words = nearby if "code" in name[0].lower() and "pin" in name[0].lower() else nearby[:position][-14:]
        return bool(is_given) and not _OTHER_NUMBER.search(words)
    if _NAMES_ANOTHER_THING.search(nearby[:position]):
        return False
    is_mixed = regex.search(r"\d|[^\w\s].|_", value) and regex.search(r"[A-Za-z]", value)
    return len(value) >= 6 and bool(is_mixed) and not _NO_SECRET.fullmatch(value)
