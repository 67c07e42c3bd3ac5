"""Finds what a faulty integration stored by mistake: a placeholder, an object's name, or an error's message."""

import regex

_NOTHING = r"(?:undefined|null|nan|none|nil|\(null\)|n/a|invalid date)"
_TEMPLATE = (
    r"\{\{[^{}\n]{1,80}\}\}|\{%[^\n]{1,80}?%\}|[$#]\{[\w.\[\]]{1,60}\}|<%=?[^\n]{1,80}?%>|\{[a-z_][\w.]{0,40}\}|\{\d\}"
    r"|%[A-Z_]{3,30}%|(?<![\w%])%(?:\(\w+\))?[sd]\b|\[(?i:insert|your|placeholder)[\w ]{0,40}\]|\*\|\w+\|\*"
    r"|[\[<][A-Z]+(?:[_ ][A-Z]+)*[_ ](?:NAME|ID|HERE|TEXT)[\]>]"
)
_ALL_OF_IT = regex.compile(
    rf"(?i)(?:\W*{_NOTHING}\b)+\W*|[^\w\p{{Extended_Pictographic}}?!]*|array|object|true|false|nat|string|test|todo|tbd"
    r"|#(?:n/a|\w+[!?])|(?:asdf|qwer|test|foo|bar|xxx| ){2,}\w?|(\w)\1{7,}"
)
_OPENING = regex.compile(
    r"(?i)\W*(?:(?:[\w.]*(?-i:Error|Exception)|error|exception)\b(?::| at | in |$)|traceback \("
    r"|uncaught |panic: |fatal: |lorem ipsum"
    r"|<!doctype|<html"
    r"|(?:http(?:/[\d.]+)? )?[45]\d\d:? (?:internal|bad|service|not found|unauthori|forbidden|gateway|too many)"
    r"|(?:internal server error|bad gateway|service unavailable|context deadline exceeded|rate limit exceeded)\W*$"
    r"|error\W+\{|request failed with|object reference not set|cannot read propert|unexpected token|translation missing"
    r"|no (?:relevant |new )?(?:facts|memor\w+|information) (?:could|were|was|found|to)|(?:i'm sorry, but )?as an ai)"
)
_ANYWHERE = regex.compile(
    rf"{_TEMPLATE}|\[object \w+\]|<[\w. <>]+ at 0x[0-9a-f]+>|<class '|<Response \[|<nil>|\[native code\]|%!\w\("
    rf"|\ufffd{{3}}"
    r"|#<\w+[: ]|(?:\w\.\w+|;)@[0-9a-f]{6,8}$|System\.(?:Collections|Object|String\[)|Promise \{|\w\(\w+=None[,)]"
    r"|\[Function"
    r"|(?<=\b(?i:is|in|at|of|as|to|likes|prefers|named|was|wants|has)|[:=]) ?(?:undefined|NaN)(?= *(?:$|[.,]|and\b"
    r"|days|years))"
    r"|(?<=\b(?i:is|in|at|likes|prefers|named)|[:=]) ?null(?= *(?:$|[.,]))|^undefined\b|\bundefined undefined"
)
# Developers talk about these things.
_ABOUT_CODE = regex.compile(
    r"(?i)\?|\b(?:ask\w*|report\w*|complain\w*|says?|said|shows?|greeted|bug|debug\w*|syntax|templates?|returns?"
    r"|uses?|using|code)\b"
)


def is_junk(text: str) -> bool:
    text = text.strip()
    if _ALL_OF_IT.fullmatch(text) or _OPENING.match(text):
        return True
    return bool(_ANYWHERE.search(text)) and not _ABOUT_CODE.search(_ANYWHERE.sub("", text))
