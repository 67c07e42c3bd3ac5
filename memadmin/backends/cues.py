"""Reads the words by which a text says that something has changed, or that it is no plain fact about its person.

English is read most fully. German, Spanish, French, Russian, Japanese and Chinese have their commonest words.
"""

from dataclasses import dataclass

import regex

_LONGEST = 1000  # Characters.
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")


def compile_words(words: str, unspaced: str = "(?!)") -> regex.Pattern[str]:
    """Compile whole words, with `|` or a line break between them, and others of scripts that have no spaces."""
    return regex.compile(rf"\b(?:{'|'.join(map(str.strip, words.splitlines()))})\b|{unspaced}", regex.IGNORECASE)


_CHANGE = compile_words(
    r"""now(?<!right now)|no (?:longer|more)|any ?more|these days|nowadays|instead|in place of|rather than|again|new
    from (?:now|here) on|going forward|currently|actually|finally|recently|already|back (?:to|at|in|on)|lately
    moved|relocated|emigrated|switched|swapped|changed|transferred|migrated|ported|converted|upgraded|downgraded
    replaced|traded|renamed|rebranded|renewed|extended|rescheduled|rebooked|postponed|pushed|slipped|updated|bumped
    quit|stop(?:ped)?|left(?!-)|retired|resigned|cancell?ed|unsubscribed|ditched|dropped|scrapped|sold|closed|ended|lost
    (?:gave|given|broke|broken|split|went|gone|came|is|am|m|re) (?:up|down|off)|laid off|fired|paid off|turned|gone
    started|began|joined|became|promoted|graduated|finished|passed|died|adopted|bought|got|reached|married|installed
    divorced?|engaged|increased|reduced|raised|lowered|healed|recovered|outgr[eo]wn?|t(?:ook|aken) over|gave birth
    jetzt|nun|inzwischen|(?:nicht|kein\w*(?: \w+)?) mehr|(?:um)?gezogen|gewechselt|aufgehört|gekündigt|verkauft|neue\w?
    ahora|ya no|mud(?:é|ó|ado|ar)\w*|cambi(?:é|ó|ado)|dej(?:é|ó|ado)|vend(?:í|ió)|nuev[oa]
    maintenant|désormais|déménagé|changé|arrêté|nouve(?:au|lle)
    теперь|больше не|переехал\w*|переш[её]?л\w*|перенес\w+|(?:с|по)менял\w*|бросил\w*|продал\w*|развел\w+|нов\w\w""",
    "引っ?越|転職|[替変換]え|変更|[や辞]め|今は|もう|なりました|結婚し|搬|换|转到|改|现在|不再|已|刚|辞|戒|结婚了",
)
# A wish, a plan, a question, a quotation, something brief, or the distant past.
_HEDGE = compile_words(
    r"""would(?! like)|could|might|may (?:be|have|move|switch|change)|maybe|perhaps|if|whether|wish\w*|dream\w*|one day
    hop(?:es?|ing)|someday|think\w* (?:about|of)|consider\w*|evaluating|plan(?:s|ning) to|going to|will|almost|nearly
    wants? to (?:move|live|buy|switch|quit)|pretend|imagine|lol|kidding|joking|refuses?|turned down|decided against
    applied|interviewed|asked (?:what|about|how|if)|asking|used to|lived|worked|as a (?:child|kid)|childhood|years ago
    back in \d+|former\w*|ex|maiden|temporar\w+|visit\w*|trip|vacation|holiday|conference|staying|hotel|borrowed
    rental(?= \w)|tried|this once|for (?:a|the|\w+|a few) (?:day|week|weekend|month|summer|semester)s?|tomorrow|for now
    until the|test drove|backup|goal(?= \w+ is)|assum\w+|thinks|thought|rumou?r\w*|for this week
    möchte|würde|hätte|vielleicht|früher|urlaub|quiere|gustaría|quizás|antes|vacaciones|voudrai[st]|vacances
    хо(?:чу|чет)|мечта\w+|раньше|отпуск\w?""",
    '[?？"“]|たい|迷|予定|旅行|出張|想|打算|以前|出差|旅游',
)
_ADDITION = compile_words(
    r"""also|too(?! \w)|as well|another|second(?!-| floor)|additional|added|extra|side|part.time
    auch|también|aussi|тоже|также""",
    "もある|もいる|也",
)
_OTHER_PERSON = compile_words(
    r"""(?<!\b(?:with|to|from|is|as|and|at) (?:\w+ )?)(?:mother|m[ou]m|father|dad|parent|sister|brother|son|daughter
    child|kid|wife|husband|partner|(?:girl|boy)?friend|co-?worker|colleague|neighbou?r|aunt|uncle|cousin|nephew|niece
    grand\w+|roommate|client|mutter|vater|schwester|bruder|sohn|tochter|madre|padre|herman[oa]|hij[oa]
    мам[аеы]|отец|сестра|брат|сын|дочь)s?""",
    "[兄姉弟妹母父妻夫哥姐]|息子|娘|妈|爸|儿子|女儿|朋友",
)
_PAST = compile_words(
    r"""did(?! \w+ (?:say|tell|mention))|was(?! (?:ist|sind|hat|hab|mach|für))|were|had|happened|used to
    before|previous\w*|former\w*|earlier|originally|first(?! name)
    old(?<!how old)|ever|ago|früher|vorher|antes|anterior|раньше|прежде""",
    "以前|之前|前は",
)


@dataclass(frozen=True)
class Cues:
    says_changed: bool
    is_hedged: bool
    adds: bool  # It says that it stands beside something else.
    others: frozenset[str]  # The relatives and the like whom it is about.


def read_cues(text: str) -> Cues:
    """Read a text or, if one of its sentences plainly tells of a change, that sentence."""
    text = text[:_LONGEST].replace("’", "'")
    plain_changes = (part for part in _SENTENCE_END.split(text) if _CHANGE.search(part) and not _HEDGE.search(part))
    text = next(plain_changes, text)
    others = frozenset(word.casefold().removesuffix("s") for word in _OTHER_PERSON.findall(text))
    return Cues(bool(_CHANGE.search(text)), bool(_HEDGE.search(text)), bool(_ADDITION.search(text)), others)


def asks_about_now(query: str) -> bool:
    return not _PAST.search(query)
