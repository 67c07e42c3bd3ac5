"""Finds the made-up words that tests plant in data which must later be gone.

Pages and rows are full of random tokens, so a canary must be too long for one to spell it by chance.
"""

import re

_CANARY = re.compile(rb"quokka|ferret|zyx(?:alice|org|stray|reason|number)", re.IGNORECASE)


def find_canaries(content):
    return _CANARY.findall(content if isinstance(content, bytes) else content.encode())
