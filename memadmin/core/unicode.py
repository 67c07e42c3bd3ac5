"""Unicode can spell the same text in several ways: "é" is one character, or "e" and an accent."""

from unicodedata import is_normalized, normalize


def compose(text: str) -> str:
    """Return the text in NFC, the one form that all its spellings share. Compare texts in this form."""
    return normalize("NFC", text)


def list_spellings(*texts: str) -> tuple[str, ...]:
    """Return each text as it is, composed and decomposed, without repeats. Look for stored texts under all of these."""
    return tuple(dict.fromkeys(form for text in texts for form in (text, compose(text), normalize("NFD", text))))


def standardize(text: str) -> str:
    """Return the text as it is if it is in NFC or NFD, and otherwise composed, so that `list_spellings` finds it."""
    return text if is_normalized("NFD", text) else compose(text)
