"""Tells whether a newer text says that an older one is no longer true. It trusts only the patterns that it knows."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import regex

from memadmin.backends import words
from memadmin.backends.cues import read_cues
from memadmin.insights.detectors.claims import MOST_CHARACTERS, Claim, parse_claim, parse_clauses
from memadmin.insights.detectors.language import split_sentences, stem_set
from memadmin.insights.detectors.regions import REGIONS

HOME = "home"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?"
_SMALL_WORD = (
    r"(?:an?|the|my|his|her|their|our|and|but|with|in|on|at|for|since|because|when|as|to|from|last|this|now|these|so"
    r"|instead|any ?more|yesterday|today|recently|two|three|after|near|next)\b"
)
_WORD = rf"(?!{_SMALL_WORD})[\w@/+$€£%'-]+(?:[.:,]\w+)*"
_WORDS = rf"{_WORD}(?:(?: |, (?=(?-i:\p{{Lu}}))){_WORD}){{0,4}}"
_VALUE = rf"(?:(?:an?|the|my|his|her) )?(?P<value>{_WORDS})"
_NAME = rf"(?:the )?(?=(?-i:\p{{Lu}}))(?P<value>{_WORDS})"
# One also moves to a day, a plan, a team or a product.
_NO_PLACE = (
    rf"(?:{_MONTH}|{_DAY}|premium|pro|plus|basic|standard|starter|enterprise|business|free|sales|marketing|support|hr"
    r"|engineering|finance|room|building|floor|android|ios|iphone|mac\w*|windows|linux|google|gmail|apple|microsoft|aws"
    r"|azure|slack|teams|jira|notion|github|postgres\w*|python|verizon|spotify|netflix)\b"
)
_PLACE = rf"(?:the )?(?!{_NO_PLACE})(?=\p{{L}})(?P<value>{_WORDS})"
_HAN = r"[\p{Han}\p{Katakana}ー]{1,8}"
_ATTRIBUTE = rf"(?P<of>{_WORD}(?: {_WORD}){{0,2}})"

# Each pattern fills a slot, of which a person has one value at a time. A group called `changed` says that it is new.
_SLOTS = [
    (slot, regex.compile(pattern, regex.IGNORECASE))
    for slot, pattern in (
        (HOME, rf"\b(?:lives?|living|resides?|based) in {_PLACE}"),
        (HOME, rf"\b(?P<changed>moved|relocated|emigrated)(?: back| house)?(?: from (?P<old>{_WORDS}))? to {_PLACE}"),
        (HOME, rf"\b(?:wohn|leb)[et] (?:(?P<changed>jetzt|nun|inzwischen) )?in {_NAME}"),
        (HOME, rf"\b(?:bin|ist|sind) (?:gerade )?nach {_NAME} (?P<changed>(?:um)?gezogen)"),
        (HOME, rf"\b(?:(?P<changed>ahora) )?viv(?:o|e|imos) en {_NAME}"),
        (HOME, rf"\b(?:me|se|nos) (?:he |ha |hemos |acab\w+ de )?(?P<changed>mud(?:é|ó|amos|ado|ar)) a {_NAME}"),
        (HOME, rf"\b(?:(?P<changed>теперь) )?жив(?:у|[её][тм]) во? {_NAME}"),
        (HOME, rf"\b(?P<changed>переехал[аи]?) во? {_NAME}"),
        (HOME, rf"(?P<value>{_HAN})に(?:住んでい(?:ます|る)|(?P<changed>引っ?越し(?:まし)?た))"),
        (HOME, r"(?:(?P<changed>现在)?住在|(?:刚|已经)?(?P<changed>搬到了?))(?P<value>\p{Han}{2,4}?)了?$"),
        ("employer", rf"\b(?:works?|working|employed) (?:at|for|by) {_NAME}"),
        ("employer", rf"\b(?:started |got |has |have )?(?:a )?(?P<changed>new job) (?:at|with) {_NAME}"),
        ("employer", rf"\b(?P<changed>left|quit) (?P<old>{_WORDS}) (?:for|to join|to work (?:at|for)) {_NAME}"),
        ("employer", rf"\barbeitet? (?:(?P<changed>jetzt|nun|inzwischen) )?bei {_NAME}"),
        ("job", rf"\b(?:works?|working) as an? {_VALUE}"),
        ("car", rf"\b(?:drives?|driving) an? {_VALUE}"),
        ("plan", rf"\bon {_VALUE} (?:plan|tier)\b"),
        ("plan", rf"\b(?P<changed>upgraded|downgraded|switched|changed|moved) to {_VALUE} (?:plan|tier)\b"),
        ("manager", rf"\breport(?:s|ing)? to {_NAME}"),
        ("bank", rf"\bbank(?:s|ing)? with {_NAME}"),
        ("commute", rf"\bcommut(?:es?|ing) by {_VALUE}"),
        ("payment", rf"\bpay(?:s|ing)? by {_VALUE}"),
        ("count", r"\b(?:has|have) (?P<value>\d+|one|two|three|four|five|six) (?P<of>kids|children|cats|dogs)\b"),
        ("name", rf"\bgo(?:es)? by {_NAME}"),
        ("age", r"\b(?P<value>\d+) years old\b"),
        ("weight", r"\bweighs? (?P<value>\d[\d.,]*) ?(?P<of>kg|kilos|lbs?|pounds)\b"),
        ("", rf"\b(?P<changed>changed|updated) (?:my|his|her|their|our|the) {_ATTRIBUTE} to {_VALUE}"),
        ("", rf"\b{_ATTRIBUTE} (?:has |was )?(?P<changed>changed|rescheduled|went (?:up|down)) to {_VALUE}"),
        ("", rf"\b(?:(?P<changed>new) )?{_ATTRIBUTE} is (?:(?P<changed>now) )?(?:on |at )?{_VALUE}"),
    )
]
# A second value for these is evidence enough. Anyone may have two jobs, and live in both Austin and Texas.
_ONLY_EVER_ONE = regex.compile(
    r"age|weight \w+|time ?zone|(?:zip|post) ?code|salari|rent|surnam|job titl|\w+ size|(?:bill|ship|deliveri) address"
    r"|favou?rit(?: \w+){1,2}|(?:\w+ )?(?:deadlin|budget)|usernam|licen[cs]\w* plate|pronoun"
)
_NO_ATTRIBUTE = stem_set("it this that there he she who what")
_SHAPES = [regex.compile(shape, regex.IGNORECASE) for shape in ("@", rf"\b{_DAY}", r"\d", r"^(?-i:\p{Lu})")]
_ANY_SHAPE = regex.compile(r"favou?rit|name\b|size\b|pronoun|languag")
_WHEN = (
    rf"(?:just|now|currently|these days|nowadays|recently|finally|again|today|yesterday|any ?more|from now on|entirely"
    rf"|(?:last|this) (?:week|month|year|spring|summer|autumn|fall|winter)|(?:in|since) (?:{_MONTH}"
    rf"|\d{{4}})(?: \d{{4}})?"
    rf"|\w+ (?:days?|weeks?|months?) ago|for (?:\w+ )?years)"
)
_TIME_WORDS = regex.compile(rf"\b{_WHEN}\b", regex.IGNORECASE)
_SAYS_NOW = regex.compile(r"\b(?:(?<!(?:right|for) )now|these days|nowadays|from now on)\b", regex.IGNORECASE)
_WHY_MOVED = regex.compile(r"\b(?:with (?:my|his|her|their|our|the) \w+|for (?:work|good|a new job))", regex.IGNORECASE)
_OPENERS = regex.compile(
    r"\b(?:hi|hey|hello|so|well|oh|update|fyi|btw|by the way|(?:good|big) news|ich|wir|yo|я|мы)\b|^(?:我们?|用户|私は)",
    regex.IGNORECASE,
)
# In any language, since clauses are told apart only in English. A comma may also lead to a region or a year.
_JOINS_FACTS = regex.compile(
    rf"(?i)\s(?:and|but|und|aber|y|pero|et|mais|и|а|но|(?<!bank\w* )with|mit|con|avec)\s"
    rf"|[;；，、和且]|[てで](?:いて|おり)|,\s(?!(?:{REGIONS}|(?-i:\p{{Lu}}{{2}})|\d{{4}})\.?$)"
)
_REGION = regex.compile(f"(?i){REGIONS}")
_PRONOUNS = {"first": {"i", "my", "we", "our"}, "third": {"he", "his", "she", "her", "they", "their", "it", "its"}}
_JEST = regex.compile(r"\b(?:as if|just kidding|jk|yeah,? right|not really|i wish)\b", regex.IGNORECASE)
_OWNERS = regex.compile(r"\b(?:(?:user|customer)(?:'s)?|new|current)\b", regex.IGNORECASE)
_YEAR = regex.compile(r"\bin ((?:19|20)\d\d)\b")
_ENDED = regex.compile(r"\b(?:no longer|any ?more|stopped|quit|(?:gave|given) up)\b", regex.IGNORECASE)
_GIVEN_UP = regex.compile(
    rf"\b(?:(?:cancell?ed|unsubscribed from|sold) {_VALUE}(?: subscription)?|(?:switched|changed|moved|migrated) from"
    rf" {_VALUE} to {_VALUE}|(?:replaced|swapped|traded(?: in)?) {_VALUE} (?:with|for) {_VALUE}|(?:uses?|ha(?:s|ve)"
    rf"|wears?|drives?|prefers?|drinks?)(?: \S+){{1,4}}? (?:instead|in place) of {_VALUE})",
    regex.IGNORECASE,
)
_SUBSCRIPTION = stem_set("subscription")
_VERSION = regex.compile(r"\d|^(?:pro|max|plus|mini|ultra)$")
_CASE_ENDING = regex.compile(r"[аеиоуыьюя]+$")
_UPGRADED = regex.compile(rf"\b(?:upgraded|downgraded|switched) to {_VALUE}", regex.IGNORECASE)
_HAS = regex.compile(
    rf"\b(?:uses?|ha(?:s|ve)|owns?|drives?|subscribes? to|subscribed to|prefers?|wears?|drinks?|pays? (?:by|with"
    rf"|for)) {_VALUE}",
    regex.IGNORECASE,
)
_HINTS = {
    HOME: "liv resid based moved relocated emigrated wohn leb zogen viv mud жив переех 住 越 搬",
    "employer": "work employ job left quit arbeit",
    "job": "work",
    "car": "driv",
    "plan": "plan tier",
    "manager": "report",
    "bank": "bank",
    "commute": "commut",
    "payment": "pay",
    "count": "kids children cats dogs",
    "name": "go",
    "age": "years",
    "weight": "weigh",
}

_MAY_TELL = regex.compile(
    r"(?i)now|ed\b|new|longer|more|quit|left|sold|up\b|down|days|old|weigh|zone|code|salary|rent|name|title|size"
    r"|address"
    r"|favo|deadline|budget|plate|instead|place of|jetzt|nun|inzw|zogen|ahora|mud|[^\p{ASCII}]"
)

Subject = tuple[frozenset[str], frozenset[str]]  # The terms and frame of what stands before the verb.


class Evidence(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    CLEAR = 2


@dataclass(frozen=True, repr=False)
class SlotValue:
    slot: str
    subject: Subject
    value: str
    changed: bool
    old_value: str  # What it says that the value was before.
    is_whole: bool  # Its clause says nothing else.
    pronoun: str  # "first" or "third", if its subject has one.
    follows_is: bool = False  # As in "the car is …", where any word may follow.

    @property
    def bag(self) -> frozenset[str]:
        return frozenset(words.list_stems(self.value))


@dataclass(frozen=True, repr=False)
class Reading:
    """What a text says that can change, or that has."""

    text: str

    @cached_property
    def clauses(self) -> list[str]:
        """The clauses that are plain statements."""
        if _JEST.search(self.text):
            return []
        sentences = split_sentences(self.text[:MOST_CHARACTERS].replace("’", "'"))
        cues = map(read_cues, sentences)
        plain = (sentence for sentence, cue in zip(sentences, cues, strict=True) if not (cue.is_hedged or cue.adds))
        return [clause.text.rstrip(".!。 ") for sentence in plain for clause in parse_clauses(sentence)]

    @cached_property
    def is_one_fact(self) -> bool:
        is_short = len(self.text) < MOST_CHARACTERS
        return is_short and not _JOINS_FACTS.search(self.text) and len(parse_clauses(self.text)) == 1

    @cached_property
    def pronoun(self) -> str:
        return _read_pronoun(" ".join(clause.partition(" ")[0] for clause in self.clauses))

    @cached_property
    def values(self) -> list[SlotValue]:
        return list(filter(None, map(_read_slot, self.clauses)))

    @cached_property
    def possessions(self) -> list[SlotValue]:
        return list(_read_objects(_HAS, self.clauses))

    @cached_property
    def losses(self) -> list[SlotValue]:
        return list(_read_objects(_GIVEN_UP, self.clauses))

    @cached_property
    def upgrades(self) -> list[SlotValue]:
        return list(_read_objects(_UPGRADED, self.clauses))

    @cached_property
    def claims(self) -> list[Claim]:
        return [parse_claim(_TIME_WORDS.sub("", clause)) for clause in self.clauses]

    @cached_property
    def endings(self) -> list[Claim]:
        """The claims that it says have stopped being true."""
        ended = (_TIME_WORDS.sub("", clause) for clause in self.clauses if _ENDED.search(clause))
        claims = (parse_claim(regex.sub(r"(?i)\b(?:gave|given) up\b", "stopped", clause)) for clause in ended)
        return [claim for claim in claims if claim.is_denied and claim.is_plain and claim.terms]

    @property
    def tells_of_change(self) -> bool:
        if not _MAY_TELL.search(self.text):  # Every add asks, and few need to be parsed.
            return False
        return bool(self.losses or self.upgrades or self.endings) or any(map(_is_final, self.values))

    def list_hints(self) -> set[str]:
        """Return pieces of text, one of which is in any text that can stand against this one."""
        slots = (value.slot.split() for value in self.values)
        hints = {hint for slot in slots for hint in (*_HINTS.get(slot[0], "").split(), slot[-1][:3])}
        hints.update(word[:4] for named in (*self.losses, *self.upgrades) for word in named.value.split())
        return hints | {term[:3] for ending in self.endings for term in ending.terms}


def weigh_change(older: Reading, newer: Reading, *, older_year: int = 0) -> Evidence:
    """Return how surely all of the older text is outdated. If only a part of it is, that is doubtful at most."""
    evidence = max(_list_evidence(older, newer), default=Evidence.NONE)
    is_about_earlier = evidence and any(int(year) < older_year for year in _YEAR.findall(newer.text))
    return min(evidence, Evidence.DOUBTFUL) if evidence and (is_about_earlier or not older.is_one_fact) else evidence


def _list_evidence(older: Reading, newer: Reading) -> Iterator[Evidence]:
    for new in newer.values:
        for old in older.values:
            if (old.slot, old.subject) == (new.slot, new.subject) and _differ(old, new):
                yield _weigh_values(old, new)
    for loss in newer.losses:
        for old in older.possessions:
            if old.subject == loss.subject and loss.bag <= old.bag | _SUBSCRIPTION:
                head = words.list_stems(old.value)[-1]  # "Car insurance" is no car.
                yield _weigh_pair(old, loss, is_clear=head in loss.bag | _SUBSCRIPTION)
    for upgrade in newer.upgrades:
        for old in older.possessions:  # From "an iPhone 12" to "an iPhone 16".
            is_other_version = old.bag & upgrade.bag and all(map(_VERSION.search, old.bag ^ upgrade.bag))
            if old.subject == upgrade.subject and is_other_version and _differ(old, upgrade):
                yield _weigh_pair(old, upgrade, is_clear=True)
    for ending in newer.endings:
        for claim in older.claims:
            if claim.frame == ending.frame - {"not"} and ending.bag <= claim.bag and claim.has_same_order(ending):
                if claim.bag == ending.bag:
                    yield Evidence.CLEAR if _is_same_person(older.pronoun, newer.pronoun) else Evidence.DOUBTFUL
                elif claim.terms[0] == ending.terms[0]:  # One who "stopped running" may still run a bakery.
                    yield Evidence.DOUBTFUL


def _weigh_values(old: SlotValue, new: SlotValue) -> Evidence:
    if (old.follows_is or new.follows_is) and not _ANY_SHAPE.search(old.slot):
        # "The car is a Fiat" and "The car is now silver" are about different things.
        shapes = {next((shape for shape in _SHAPES if shape.search(one.value)), None) for one in (old, new)}
        if len(shapes) > 1 or None in shapes or not (_is_final(new) or shapes != {_SHAPES[-1]}):
            return Evidence.NONE
    fits = not new.old_value or not old.bag.isdisjoint(words.list_stems(new.old_value))
    may_be_within = old.slot == HOME and bool(_REGION.fullmatch(old.value)) != bool(_REGION.fullmatch(new.value))
    return _weigh_pair(old, new, is_clear=_is_final(new) and fits and not may_be_within)


def _weigh_pair(old: SlotValue, new: SlotValue, *, is_clear: bool) -> Evidence:
    is_plain = old.is_whole and new.is_whole and _is_same_person(old.pronoun, new.pronoun)
    return Evidence.CLEAR if is_clear and is_plain else Evidence.DOUBTFUL


def _is_same_person(old_pronoun: str, new_pronoun: str) -> bool:
    """In a chat "she" is someone else, and in a note about the person it is them."""
    return old_pronoun == new_pronoun or not new_pronoun or (not old_pronoun and new_pronoun == "first")


def _read_pronoun(text: str) -> str:
    found = set(regex.findall(r"\w+", text.casefold()))
    return next((person for person, pronouns in _PRONOUNS.items() if found & pronouns), "")


def _differ(old: SlotValue, new: SlotValue) -> bool:
    """Return whether neither value is only a fuller form of the other, as "Austin, Texas" is of "Austin"."""
    first, second = ({_CASE_ENDING.sub("", stem) for stem in one.bag} for one in (old, new))
    return bool(first - second and second - first)


def _is_final(value: SlotValue) -> bool:
    return value.changed or bool(_ONLY_EVER_ONE.fullmatch(value.slot))


def _read_slot(clause: str) -> SlotValue | None:
    for slot, pattern in _SLOTS:
        match = pattern.search(clause)
        if not match:
            continue
        if slot == HOME and match["value"].islower() and not clause.islower():  # "Lives in fear".
            return None
        groups = match.groupdict()
        name = " ".join([slot, *words.list_keywords(_OWNERS.sub("", groups.get("of") or ""))]).strip()
        if not name or name in _NO_ATTRIBUTE:
            return None
        rest = _WHY_MOVED.sub("", clause[match.end() :]) if groups.get("changed") else clause[match.end() :]
        changed = bool(groups.get("changed") or _SAYS_NOW.search(clause))
        subject = _read_subject(clause[: match.start()])
        old_value = groups.get("old") or ""
        whole, pronoun = _is_empty(rest), _read_pronoun(clause[: match.start()])
        return subject and SlotValue(name, subject, match["value"], changed, old_value, whole, pronoun, not slot)
    return None


def _read_objects(pattern: regex.Pattern[str], clauses: list[str]) -> Iterator[SlotValue]:
    for match in filter(None, map(pattern.search, clauses)):
        opening, rest = match.string[: match.start()], match.string[match.end() :]
        subject = _read_subject(opening)
        if subject:
            yield SlotValue("", subject, match.captures("value")[0], True, "", _is_empty(rest), _read_pronoun(opening))


def _read_subject(opening: str) -> Subject | None:
    """Return whom a clause is about, or None if it is denied, unsure or past."""
    claim = parse_claim(_TIME_WORDS.sub("", _OPENERS.sub("", opening)))
    return (claim.bag, claim.frame) if claim.is_plain and not claim.is_denied else None


def _is_empty(rest: str) -> bool:
    return not any(map(str.isalnum, _TIME_WORDS.sub("", rest)))
