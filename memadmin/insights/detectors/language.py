"""Splits a text into sentences and words, and tells whether it is in English, whose grammar the detectors know.

A memory is too short for a statistical guess, so this asks for a word that only English has. When in doubt it says no,
which costs a paraphrase that goes unnoticed. A wrong yes could take a denial for the fact that it denies.
"""

import unicodedata
from enum import IntEnum
from itertools import pairwise

import regex

from memadmin.backends.words import list_stems

_TOKEN = regex.compile(r"\p{N}+(?:[.,:]\p{N}+)*|[\p{L}\p{M}]+|\S")
# Quotation marks, and a hyphen inside a word. A comma counts: "No, vive aquí" is no denial, and "No vive aquí" is.
_IGNORED = regex.compile(r"""["“”„«»「」¡]|(?<=\p{L})-(?=\p{L})""")
_STOPS = ".!;。！।۔ "
_SHORTENED = r"(?<!\b(?i:\p{L}|mrs?|ms|dr|prof|st|mt|jr|sr|vs|no|approx))"
_END = regex.compile(rf"(?:{_SHORTENED}\.|[!?;।۔؟])\s+|[。！？\n]\s*")
_MAY_BE_SHORTENED = regex.compile(r"(?:\b\p{L}{1,4}|\d)\.\s*$")


class English(IntEnum):
    NO = 0
    MAYBE = 1  # It has only words such as "is" and "my", which other languages have too.
    SURELY = 2


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def stem_set(text: str) -> frozenset[str]:
    return frozenset(list_stems(text))


def _conjugate(verb: str) -> list[str]:
    root = verb.removesuffix("e")
    present = f"{verb}es" if verb.endswith(("ch", "sh", "o")) else f"{verb}s"
    return [verb, present, f"{root}ed", f"{root}ing"]


_VERBS = word_set(
    """agree allow arrive ask attend avoid bake believe belong book bring build buy call celebrate check choose climb
    collect come commute cook cycle dislike drink drive earn eat employ enjoy exercise expect feel find finish follow
    give grow hate help hike hope join keep know learn leave like listen live look love make manage marry meet move need
    open order owe own paint pay play practice prefer prepare reach read receive relocate rent reside ride run save say
    sell send share sing sleep smoke speak spend stay study suffer support swim take talk teach think train travel turn
    visit volunteer wake walk want watch wear weigh wish work write"""
)
_VERB_FORMS = frozenset(form for verb in _VERBS for form in _conjugate(verb))
_ONLY_ENGLISH = _VERB_FORMS.union(
    word_set(
        """she they them their his your does doesn didn isn aren cannot been would could should never from about
        without when which who that this these those every always usually currently goes went uses used flies flew
        studies tries bought sold ate drank wrote spoke took gave born based named name afraid allergic allergy
        allergies favorite favourite birthday married children daughter husband wife years pronouns"""
    )
)
_ALSO_ENGLISH = word_set("the and with not is are was were am has have had my her our i")
# Denials and other small, frequent words of languages in Latin letters. None is an everyday English word.
_FOREIGN = word_set(
    """nicht nichts kein keine keinen nie niemals ohne ist und ich sie ein eine mit der das mein meine sehr
    niet geen nooit niets zonder een het ik hij zij zijn haar mijn ook naar
    ne pas jamais aucun aucune sans est elle il je le les une sa ses dans avec pour mon ou
    nunca tampoco ni nada es el los las una que su muy gusta tiene vive nao nem sem uma em gosta tem
    mai senza che di sono piace nu niciodata este
    inte ikke ikkje ekki ej aldrig aldri ingen inga och og jag jeg har bor ei eivat pole koskaan mitte
    nigdy jest nikdy nije nema nisam neni nincs soha sose degil yok hayir asla
    tidak tak bukan belum jangan suka hindi wala ayaw ang ng hapana si sio siyo khong nahi nahin hai
    ez ddim nid jo nuk mhux ebda nav nera"""
)
_ENGLISH_PHRASE = regex.compile(
    r"(?i)\b(?:(?:is|has|was|am|have) (?:an?|the|not|no)|i am|i['’]m|i have|the (?:user|customer)|my \w+ is)\b"
)
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_LATIN = regex.compile(r"[\p{Latin}\p{M}]+")


def is_verb(word: str) -> bool:
    return word in _VERB_FORMS or word in ("is", "am", "has", "have")


def detect_english(sentence: str) -> English:
    """Return how surely a sentence is English. A capitalised word after the first may be a name, so it is ignored."""
    words = _WORD.findall(sentence)
    if not words or not _LATIN.fullmatch(words[0]):
        return English.NO
    common_words = [word for word in words[1:] if not word[0].isupper() or sentence.isupper()]
    evidence = {word.casefold() for word in (words[0], *common_words)}
    if not all(word.isascii() for word in common_words) or not evidence.isdisjoint(_FOREIGN):
        return English.NO
    if not evidence.isdisjoint(_ONLY_ENGLISH) or _ENGLISH_PHRASE.search(sentence):
        return English.SURELY
    return English.NO if evidence.isdisjoint(_ALSO_ENGLISH) else English.MAYBE


def normalize_words(text: str) -> str:
    """Return the text in one spelling, whatever its letter case, spacing and final stop. Accents and signs stay."""
    folded = unicodedata.normalize("NFC", text.lower()).replace("’", "'")
    return " ".join(_TOKEN.findall(_IGNORED.sub(" ", folded))).rstrip(_STOPS)


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences. Outside English, a stop after a short word may mark an abbreviation, and is kept."""
    groups: list[list[str]] = []
    runs_on = False
    for start, end in pairwise([0, *(stop.end() for stop in _END.finditer(text)), len(text)]):
        piece = text[start:end]
        is_foreign = not detect_english(piece)
        if runs_on and is_foreign:
            groups[-1].append(piece)
        else:
            groups.append([piece])
        runs_on = is_foreign and bool(_MAY_BE_SHORTENED.search(piece))
    joined = ("".join(pieces).strip() for pieces in groups)
    return [sentence for sentence in joined if sentence]
