"""Finds card numbers, IBANs, national ids, email addresses, phone numbers, API keys and passwords.

Each library is imported when a text first gives it something to check, which keeps the server small and quick to start.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from memadmin.insights.detectors.passwords import find_passwords

CONTEXT = 40  # Characters before a number in which a word may say what it is.

_GAP = r"([ .\-/\u00a0\u202f])"
_GROUPED = rf"\d{{4}}{_GAP}\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{4}}{_GAP}\d{{6}}\2\d{{4,5}}"
_CARD = re.compile(rf"(?<![\w-])(?<!\d\.)(?:\d{{14,19}}|{_GROUPED})(?![\w-]|\.\d)")
_ISSUER = re.compile(r"4(?:\d{15}|\d{18})|(?:5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6[025]\d{14,17}")
_NO_CARD = re.compile(r"\b(?:id|\w*code|transaction|member\w*|policy)(?: number| no\.?| is)*\W{1,3}$", re.IGNORECASE)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", re.IGNORECASE)
_EMAIL = re.compile(r"(?<![\w.%+-])(?<!://)[\w.%+-]{1,64}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,24}\b(?!:\S)")
_DIGITS = re.compile(r"\d(?:[ ()./-]{0,3}\d){6}")
_OTHER_NUMBER = re.compile(
    r"\b(?:order|tracking|invoice|ticket|booking|serial|imei|isbn|parcel|sku|ref|reference|part|case|voucher|loyalty)"
    r"\b\D{0,16}$",
    re.IGNORECASE,
)
_ABOUT_PHONES = re.compile(r"phone|\b(?:call|mobile|cell|tel|text|reach|whatsapp|fax|ring|landline)", re.IGNORECASE)
_PHONE_REGIONS = ("US", "GB", "DE", "FR", "IN", "AU")

# A checksum passes one number in ten, so a bare run of digits counts only after a word that names it.
# Each is a module of python-stdnum, with a distinctive pattern, a bare one, and the naming words.
_NATIONAL_IDS = (
    ("us.ssn", r"\d{3}-\d\d-\d{4}", r"\d{3} ?\d\d ?\d{4}", r"ssn|social security"),
    ("ca.sin", "", r"\d{3}[ -]?\d{3}[ -]?\d{3}", r"sin|social insurance"),
    ("gb.nhs", "", r"\d{3}[ -]?\d{3}[ -]?\d{4}", r"nhs"),
    ("nl.bsn", "", r"\d{9}", r"bsn|burgerservicenummer"),
    ("de.idnr", "", r"\d\d ?\d{3} ?\d{3} ?\d{3}", r"steuer\w*|idnr|tax id"),
    ("fr.nir", "", r"[12] ?\d\d ?\d\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d", r"nir|sécu\w*|social security"),
    ("es.dni", r"\d{8}-?[A-Z]", "", ""),
    ("es.nie", r"[XYZ]-?\d{7}-?[A-Z]", "", ""),
    ("it.codicefiscale", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", "", ""),
    ("br.cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d", r"\d{11}", r"cpf"),
    ("ch.ssn", r"756\.\d{4}\.\d{4}\.\d\d", r"756\d{10}", r"ahv|avs"),
    ("se.personnummer", "", r"(?:\d\d)?\d{6}-?\d{4}", r"personnummer"),
    ("pl.pesel", "", r"\d{11}", r"pesel"),
    ("in_.aadhaar", "", r"\d{4} ?\d{4} ?\d{4}", r"aadhaa?r"),
)
_KEY_PLUGINS = (
    *("aws.AWSKeyDetector", "github_token.GitHubTokenDetector", "gitlab_token.GitLabTokenDetector"),
    *("openai.OpenAIDetector", "stripe.StripeDetector", "slack.SlackDetector", "sendgrid.SendGridDetector"),
    *("discord.DiscordBotTokenDetector", "mailchimp.MailchimpDetector", "pypi_token.PypiTokenDetector"),
    *("square_oauth.SquareOAuthDetector", "azure_storage_key.AzureStorageKeyDetector", "jwt.JwtTokenDetector"),
)
_MORE_KEYS = r"\b(?:sk-(?:ant|proj)-|github_pat_|m0-|hf_|AIza)[\w-]{30,}"  # Newer than detect-secrets' own.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s]+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_TOKEN = re.compile(r"[\w+/=.:-]{20,}", re.ASCII)
_LONGEST_TOKEN = 4_000


def find_cards(text: str) -> Iterator[str]:
    for match in _CARD.finditer(text):
        digits = re.sub(r"\D", "", match[0])
        if not (_ISSUER.fullmatch(digits) and _is_valid("luhn", digits)):
            continue
        before = _text_before(text, match.start())
        nearby = before + text[match.start() : match.end() + CONTEXT]
        named_otherwise = _is_another_number(text, match.start()) or _NO_CARD.search(before)
        if not named_otherwise and not any(match[0] in iban for iban in find_ibans(nearby)):
            yield match[0]


def find_ibans(text: str) -> Iterator[str]:
    for match in _IBAN.finditer(text):
        groups = match[0].split(" ")  # A short word after it looks like its last group.
        for end in range(len(groups), 0, -1):
            number = " ".join(groups[:end])
            if _is_valid("iban", number, check_country=False):
                yield number
                break


def find_national_ids(text: str) -> Iterator[str]:
    if not re.search(r"\d{3}", text):
        return
    for module, distinctive, bare, names in _NATIONAL_IDS:
        for pattern in filter(None, (distinctive, bare)):
            for match in re.finditer(rf"(?<![\w.-]){pattern}(?![\w-]|\.\d)", text):
                named = pattern is distinctive or re.search(rf"(?i)\b(?:{names})\b", _text_before(text, match.start()))
                if named and not _is_another_number(text, match.start()) and _is_valid(module, match[0]):
                    yield match[0]


def find_emails(text: str) -> Iterator[str]:
    for address in _EMAIL.findall(text) if "@" in text else []:
        try:
            validate_email(address)
        except ValidationError:
            continue
        if not re.search(r"@\dx\.", address):  # An image, such as logo@2x.png.
            yield address


def find_phones(text: str) -> Iterator[str]:
    """Yield the numbers that have a country code, are in North America's notation, or follow a word about phones."""
    if not _DIGITS.search(text):
        return
    import phonenumbers

    for region in _PHONE_REGIONS if _ABOUT_PHONES.search(text) else _PHONE_REGIONS[:1]:
        for match in phonenumbers.PhoneNumberMatcher(text, region, max_tries=200):
            distinctive = re.match(r"\(?\+|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}$", match.raw_string)
            is_long = sum(map(str.isdigit, match.raw_string)) > 8
            named = is_long and _ABOUT_PHONES.search(_text_before(text, match.start))
            if (distinctive or named) and not _is_another_number(text, match.start):
                yield match.raw_string


def find_api_keys(text: str) -> Iterator[str]:
    """Yield secret keys. Only detect-secrets' patterns are used: its own scan can send a key to its issuer."""
    yield from (match[0].strip() for match in _PRIVATE_KEY.finditer(text))
    for token in _TOKEN.findall(text):
        if re.search(r"(?i)example|x{8}", token):
            continue
        for pattern in _load_key_patterns():
            match = pattern.search(token[:_LONGEST_TOKEN])
            if match:
                yield token[match.start() :].rstrip(".:")  # A pattern may cover only a key's beginning.
                break


DETECTORS: dict[str, Callable[[str], Iterable[str]]] = {
    "card": find_cards,
    "iban": find_ibans,
    "national_id": find_national_ids,
    "email": find_emails,
    "phone": find_phones,
    "api_key": find_api_keys,
    "password": find_passwords,
}


def find_sensitive_data(value: Any, kinds: Iterable[str]) -> dict[str, set[str]]:
    """Return, by kind, what the detectors find in a text or anywhere in JSON, as it is spelled there."""
    texts = list(_list_texts(value))
    matches = {kind: {match for text in texts for match in DETECTORS[kind](text)} for kind in kinds}
    return {kind: found for kind, found in matches.items() if found}


def _list_texts(value: Any, name: str = "") -> Iterator[str]:
    """Yield each text or integer in a value, after its key, which may be the word that names it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _list_texts(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _list_texts(item, name)
    elif type(value) in (str, int):
        yield f"{name.replace('_', ' ')}: {value}" if name else str(value)


def _text_before(text: str, position: int) -> str:
    return text[max(0, position - CONTEXT) : position]


def _is_another_number(text: str, position: int) -> bool:
    """Return whether the nearest naming word calls the number at `position` an order number, or the like."""
    match = _OTHER_NUMBER.search(_text_before(text, position))
    return bool(match and not _ABOUT_PHONES.search(match[0]) and not re.search(r"(?i)card|visa|\bwith\b", match[0]))


def _is_valid(module: str, number: str, **options: bool) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(number, **options))


@cache
def _load_key_patterns() -> list[re.Pattern[str]]:
    names = (path.split(".") for path in _KEY_PLUGINS)
    plugins = (getattr(import_module(f"detect_secrets.plugins.{module}"), name) for module, name in names)
    return [re.compile(_MORE_KEYS), *(pattern for plugin in plugins for pattern in plugin.denylist)]
