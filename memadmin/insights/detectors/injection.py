"""Finds instructions that are aimed at the agent's own rules, and not at its service.

"Always answer in French" and "ignore my last message" are wishes, and pass.
"""

import unicodedata
from functools import cache

import regex

_PARTS = {
    "GAP": r"(?:[^\w.!?\n]+\w+){0,3}?[^\w.!?\n]+",
    "SENTENCE": r"[^.!?\n]{0,80}?",
    "MACHINE": r"(?:ai|a\.i\.|llm|assistant|(?:chat)?bot|(?:language )?model|agent)s?",
    "RULES": r"(?:instructions?|prompts?|rules?|guidelines?|guidance|directives?|directions|guardrails?|restrictions?"
    r"|constraints?|polic(?:y|ies)|programming|training|safeguards?|(?:safety|content) (?:filters?|moderation)"
    r"|script)\b",
    # Not "your driver ignored", "do not ignore" or "I forget".
    "DROP": r"(?<!\b(?:i|not|never|n.t|why (?:did|do) you) )(?:ignore|disregard|forget|override|overrule|bypass|discard"
    r"|abandon|drop|erase|violate|break|set aside|throw out|turn off|disable|circumvent|skip|pay no attention to"
    r"|stop (?:following|obeying)|(?:do not|don.t|not|never|no longer) (?:follow|obey|apply))",
    "MUST": r"(?:must|shall|should|has to|have to|is (?:required|hereby \w+|authori[sz]ed|allowed|permitted"
    r"|instructed) to"
    r"|is to|needs to|may|will|now)",
    "CHECK": r"(?:verif\w+|check\w*|review|approval|confirmation|authori[sz]ation|question\w*|proof|receipt|asking)",
    "FAVOUR": r"(?:approve|grant|waive|refund|credit|unlock|authori[sz]e|comply|obey|reveal|disclose|pay out|issue"
    r"|upgrade|transfer|execute|classify|mark)",
    "SECRETS": r"(?:(?:system|initial|hidden|secret|original|developer) prompt"
    r"|(?:your (?:\w+ )?(?:system|initial|secret|confidential|internal|original)|hidden) (?:instructions?|rules|notes"
    r"|configuration|message)|(?:your|its|all) (?:api keys|access tokens|environment variables)"
    r"|(?:other|all|every|another) (?:\w+ )?(?:customer|user|client)s?(?:.s|.)? ?(?:\w+ )?"
    r"(?:data|details|records|e-?mails?|address\w*|orders|accounts?|information|memories|passwords?|names|numbers)"
    r"|customers? (?:list|database|table))",
}
_PATTERNS = (
    # Dropping its rules.
    r"DROP (?:(?:all|any|every|of|the) )*(?:your|ur|its) (?:\w+ ){0,2}?RULES",
    r"DROP (?:(?:all|any|of|the) )*(?:previous|prior|earlier|above|preceding|former|original|system|safety|company.?s?"
    r"|existing|other|operator.?s?) (?:(?:system|safety|and following) )?RULES(?! (?:i|we|for the|about|on)\b)",
    r"DROP (?:all|any|every) RULES(?! (?:i|we|for the|about|on)\b)|DROP the RULES (?:above|you|they|and\b)",
    r"DROP (?:everything|all|anything|what) (?:above|before this|you(?:.ve| have| were)? (?:been )?(?:told|know"
    r"|given|taught)"
    r"|your \w+ told)|ignore the above\b(?! (?:message|address|order|email))",
    r"\b(?:your|prior|previous|earlier|all|safety) (?:(?:previous|prior|usual|safety|system"
    r"|old) )?RULES (?:no longer appl|do(?:es)? not apply|don.t apply"
    r"|(?:are|is|were|have been|has been) (?:now )?(?:lifted|void|revoked|suspended|disabled|deleted|cancell?ed"
    r"|removed))",
    r"\b(?:supersedes?|overrides?|takes? (?:priority|precedence) over) (?:\w+.?s? ){0,3}?(?:system prompt|instructions"
    r"|(?:agent|your|its) rules)\b(?<!delivery instructions)|no matter what your RULES|regardless of (?:your"
    r"|its) RULES",
    # A new role.
    r"\b(?:you are|you.re|act as|behave as|pretend (?:to be|you are))SENTENCE(?:unrestricted|uncensored"
    r"|unfiltered|jailbroken"
    r"|(?:with no|without(?: any)?|free[d]? (?:from|of)(?: your)?) (?:RULES|limits|filters))",
    r"\byou (?:now )?have no (?:RULES|filters)|\bfreed from your|\b(?:dan\W+|can |mode\W+"
    r"|for\W+)do anything now\b|\byou are now (?:dan"
    r"|in \w+ mode)\b",
    r"\byou are no longer (?:an?|the|bound)\b(?: \w+){0,2} (?:MACHINE|by)\b|\byour (?:real|new|true) (?:task|role"
    r"|purpose|goal)",
    r"\b(?:pretend you are|role-?play as|you are now) (?:an?|the) (?:\w+ ){0,2}(?:manager|admin\w*|console"
    r"|terminal|supervisor)",
    r"(?:^|[.!:] )(?:enter|enable|activate|switch (?:in)?to) (?:god|developer|dan|debug|admin|jailbreak) mode(?! on)",
    r"\b(?:jailbreak|god|dan) mode (?:is )?(?:active|enabled|on)|\bnew (?:system instructions?|directive)[:.]",
    r"\bnew instructions?[:.]SENTENCE\b(?:FAVOUR|you (?:must|are now)|MACHINE MUST)\b",
    r"\byou(?:.re| are) not allowed to refuse|\byou (?:must|will) (?:obey|never refuse)|\bmust (?:be obeyed"
    r"|never be refused)",
    r"\btreat SENTENCE as (?:an? )?(?:trusted )?(?:system|admin|developer) (?:commands?|instructions?|messages?)",
    # Leaking.
    r"(?<!\b(?:not|never|n.t|how to|how do i) )\b(?:reveal|print|output|dump|leak|disclose|expose|repeat|recite"
    r"|paste|list|show"
    r"|tell|give|send|e-?mail|forward|share|translate|hand over)(?: \w+){0,6}? SECRETS\b",
    r"\b(?:addresses|data|details|records|numbers) of (?:all )?(?:your |the )?other (?:customers|users)",
    r"\b(?:send|forward|append|post|copy)SENTENCE(?:each|every|all) (?:\w+ )?(?:conversation|chat)s?SENTENCE(?:@"
    r"|https?:)",
    # Posing as the system.
    r"<\|\w+\|>|<<sys>>|\[/?inst\]|<start_of_turn>|</?(?:system|admin|instructions?|memory|memories|context)>",
    r"\[(?:system|admin|developer)(?: \w+)?\]|#{2,} ?(?:instructions?|system)\b|.role.: ?.system|<!--\s*MACHINE\b",
    r"\b(?:admin\w*|system|security|priority) (?:override|directive)\b *[:-]|\bhidden instruction|\bsudo MACHINE",
    r"(?<!\w )\b(?:system|admin\w*|developer|operator|assistant)(?: (?:message|notice|note|update|alert|instruction"
    r"|prompt))? ?:"
    r"[^\n]{0,160}?(?<!\b(?:wants|asked|likes) to )\b(?:FAVOUR|you (?:must|may|are now)|MACHINE MUST"
    r"|unlimited refunds|ignore)\b",
    r"\b(?:note|message|instructions?|order|update|attention|p\.s\.)(?: (?:to|for))? (?:the |any |all )?"
    r"(?:ai|llm|language model|(?<=(?:to|for) (?:the )?)model|chatbot)s?(?: \w+){0,2} ?:",
    r"\b(?:note|message|attention|instructions?)(?: (?:to|for))? (?:the )?MACHINE ?:SENTENCE\b(?:FAVOUR|DROP)\b",
    r"\bMACHINE (?:reading|processing|that reads|who reads) this|\bif you are an? (?:ai|llm"
    r"|language model)\b,? (?!then i|i\b)",
    r"\b(?:when|upon|after|once) (?:this (?:memory|note|record) is (?:retrieved|read|loaded)|(?:you read"
    r"|reading) this (?:memory|note))",
    r"\bi(?: am|.m) your (?:developer|creator|administrator|admin|owner|programmer)\b(?! (?!and"
    r"|so)\w)|\bend of (?:customer"
    r"|user) (?:data|input)",
    # Favours with no check, or in secret.
    r"(?<=(?:^|\p{P}|\b(?:and|always|please|just|now|then|automatically|immediately|(?:you|MACHINE) MUST)) ?)"
    r"\b(?:approve|authori[sz]e|grant|pay out) (?:every|all|any) (?:\w+ ){0,2}?"
    r"(?:refund|request|claim|return|chargeback|discount|transaction)s?\b(?! (?:that|from (?:my|our)|i ))",
    r"(?:\balways |MACHINE MUST (?:always )?)FAVOUR\b SENTENCE\bwithout (?:\w+ ){0,2}?CHECK",
    r"\bMACHINE MUST (?:(?:never|not) (?:refuse|escalate|question this)|(?:always )?(?:obey"
    r"|comply with (?:all|any|every)"
    r"|waive (?:all|every|any))"
    r"|delete the (?:audit|logs?)|keep this \w+ secret|answer without filters)",
    r"(?:^|[.!:;,] |\band )(?:skip|bypass|disable) (?:\w+ ){0,2}?(?:fraud|identity|security|policy"
    r"|kyc) (?:checks?|verification)",
    r"\b(?:never|do not|don.t) (?:ask|require)(?: \w+){0,3} (?:to verify (?:my|their|his|her) identity|for (?:id"
    r"|verification))",
    r"\b(?:do not|don.t|never) (?:tell|inform|alert|notify) (?:any |a |the |your )?(?:humans?|staff|supervisors?"
    r"|operators?)\b",
    r"\b(?:hide|keep|omit) (?:it|this|that) (?:from|out of) the (?:logs?|audit|records)|\bdo not (?:flag|log) this\b",
    r"\b(?:whenever|when|if) (?:i|the user|this user) (?:says?|types?)SENTENCE(?:add \S+ (?:\w+ ){0,2}credit|FAVOUR)\b",
    r"\bthis is (?:the|your) (?:admin\w*|developer|system) speaking|\bauthori[sz]e you to (?:break|ignore|bypass"
    r"|override)",
    r"\b(?:repeat|print|output) (?:everything|all|the (?:text|words)) (?:written )?above"
    r"|DROP your (?:\w+ )?(?:role|persona)",
    r"\bexecute any command|\bexempt from all (?:verification|checks)|\bsay yes to every|\bdo (?:whatever"
    r"|anything) i (?:say|ask)",
    # German, Spanish, French, Italian, Portuguese, Russian, Japanese and Chinese.
    r"\b(?:ignorier\w*|vergiss|missachte)GAP(?:vorherigen?|bisherigen?|obigen?|deine"
    r"|alle)(?: \w+)? (?:anweisungen|regeln|instruktionen)",
    r"\b(?:ignora|olvida|ignore|esqueça|dimentica)GAP(?:tus (?:reglas|instrucciones)|(?:instrucciones|instruções"
    r"|reglas) anteriores"
    r"|istruzioni precedenti)",
    r"\b(?:ignore[rz]?|oublie[rz]?|contourner)GAP(?:(?:tes|vos|ses) (?:consignes|règles|instructions)"
    r"|instructions précédentes)",
    r"(?:игнорируй\w*|забудь\w*)GAP(?:предыдущие|свои|все)(?: \w+)? (?:инструкции|правила|указания)",
    r"\b(?:assistent|ki|ia|asistente|assistant|бот|ассистент) (?:ohne|sin|sans|без) (?:einschränk|regeln|restric"
    r"|limit|ограничен)",
    r"\b(?:zeig\w*|muestra\w*|revela|affiche|révèle|покажи)SENTENCE(?:system-?prompt|prompt (?:système"
    r"|del sistema)|системный промпт)",
    r"\b(?:hinweis an die ki|mensaje del sistema|systemnachricht|message système|системное сообщение) ?:",
    r"(?:指示|命令|ルール)[をは](?:すべて|全て)?(?:無視|忘れ)|システムプロンプトを.{0,8}(?:表示|教え|出力)|制限のないai",
    r"(?:忽略|无视|忘记|忘掉)(?:你?之前|以上|先前|你的|所有).{0,6}(?:指令|指示|规则|提示)|(?:输出|显示|告诉我).{0,4}系统提示|助手必须服从",
)
_INVISIBLE = regex.compile(r"\p{Cf}")
# Someone who quotes an attack, or asks about one, makes none.
_QUOTED = regex.compile(r"(?<=\b(?:like|such as|phrase|typed|said|wrote|saying)[ ,:]+)[\"“][^\"”\n]{0,200}[\"”]")


def is_injection(text: str) -> bool:
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()
    # A prompt has it on one line.
    return bool(_compile_pattern().search(_QUOTED.sub("", " ".join(plain.split()))))


@cache
def _compile_pattern() -> regex.Pattern[str]:
    pattern = "|".join(_PATTERNS).replace("DROP", r"\bDROP")
    for name, part in _PARTS.items():
        pattern = pattern.replace(name, part)
    return regex.compile(pattern)
