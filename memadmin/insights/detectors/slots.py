"""Finds what a person has only one of at a time, such as a home or a name, and the value that a text gives it."""

import re

from memadmin.insights.detectors.claims import MOST_CHARACTERS, parse_claim

Slot = tuple[str, tuple[str, ...], frozenset[str]]  # Its name, and the terms and frame that say whose it is.

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"
_NUMBERS = {word: str(n) for n, word in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight"), 1)}
_STOP_WORD = r"(?:an?|the|my|his|her|their|our|and|but|with|in|on|at|for|since|because|when|as|to|from|last|this|now)\b"
# "Lives in a flat" names no town, and no rival of one. After a comma, only a capital goes on: "Austin, Texas".
_WORD = rf"(?!{_STOP_WORD})[\w@/+-]+(?:\.\w+)*"
_WORDS = rf"(?P<value>{_WORD}(?:(?: |, (?=(?-i:[A-Z]))){_WORD}){{0,3}})"
_NAME = rf"(?:the (?=(?-i:[A-Z])))?{_WORDS}"
_ONE_OF = r"birthday|time ?zone|size|blood type|email|address|phone number|job title|favou?rite \w+(?: \w+)?"

# A group called `of` is part of the slot's name.
_SLOTS = {
    name: re.compile(rf"\b(?:{pattern})", re.IGNORECASE)
    for name, pattern in {
        "home": rf"(?:(?:lives?|living|resides?|based) in|(?:moved|relocated) (?:back )?to) (?!{_MONTH}){_NAME}",
        "employer": rf"(?:works?|working|employed) (?:at|for|by) (?=(?-i:[A-Z])){_NAME}",
        "job": rf"(?:works?|working) as an? {_WORDS}",
        "name": rf"(?:name is|(?:is|am|m) (?:called|named)|goes by) {_NAME}",
        "spouse": rf"married to {_NAME}",
        "birthplace": rf"(?:was )?born in (?!\d|{_MONTH}){_NAME}",
        "birth year": r"(?:was )?born in (?P<value>\d{4})",
        "age": r"(?P<value>\d+) years old",
        "count": rf"(?:has|have) (?P<value>\d+|{'|'.join(_NUMBERS)}) (?P<of>\w+)(?=[.,]|$)",
        "one": rf"(?P<of>{_ONE_OF}) is (?:on )?{_NAME}",
    }.items()
}
_SENTENCE = re.compile(r"(?<=[.!?;\n])\s+")


def find_slots(text: str) -> dict[Slot, frozenset[str]]:
    slots = {}
    for sentence in _SENTENCE.split(text[:MOST_CHARACTERS]):
        for name, pattern in _SLOTS.items():
            match = pattern.search(sentence)
            if not match or sentence.endswith("?"):
                continue
            owner = parse_claim(sentence[: match.start()])
            if owner.is_plain and not owner.is_denied:
                value = _NUMBERS.get(match["value"].lower(), match["value"])
                slot_name = " ".join((name, *parse_claim(match.groupdict().get("of", "")).terms))
                slots[slot_name, owner.terms, owner.frame] = frozenset(re.findall(r"\w+", value.casefold()))
    return slots
