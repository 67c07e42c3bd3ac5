"""Recognises a message that is only a greeting or an acknowledgement, and so says nothing worth remembering."""

import regex

_PHRASES = """ok+|okay|kk?|al+ ?right|yes|yeah|yep|yup|no|nope|sure|fine|great|good|cool|nice|perfect|awesome|lovely
    (?:hi|hello|hey|hiya)(?: there| again)?|good (?:morning|afternoon|evening|night)|how are you(?: doing| today)?
    (?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again)?(?: for (?:your|the|all the) help)?|thx|ty|cheers
    please|(?:good)?bye|see (?:you|ya)(?: later| soon)?|take care|have a (?:good|nice|great) (?:day|one|weekend)
    you too|got it|understood|noted|i see|sounds good|makes sense|will do|no (?:problem|worries)|you're welcome
    that's (?:all|it)|oh|ah|h+m+|lol|(?:ha)+|and|then|hallo|guten (?:tag|morgen|abend)|danke(?: schön| sehr)?
    vielen dank|ja|nein|alles klar|tschüss|bitte|hola|buen[oa]s (?:días|tardes|noches)|(?:muchas )?gracias|sí|vale
    adiós|hasta luego|bonjour|bonsoir|salut|merci(?: beaucoup)?|oui|non|d'accord|au revoir|привет|здравствуйте
    (?:большое )?спасибо|да|нет|хорошо|ок|ладно|пока|понятно
    こんにちは|おはよう(?:ございます)?|ありがとう(?:ございま(?:す|した))?|はい|いいえ
    了解(?:です)?|わかりました|さようなら|[你您]好|谢谢你?|好的?|是的|嗯+|明白了?|收到|再见"""
_GAP = r"[\s\p{P}👍🙏👋👌🙂😊\p{Emoji_Modifier}]"
_SMALL_TALK = regex.compile(
    rf"(?i){_GAP}*+(?:(?:{'|'.join(map(str.strip, _PHRASES.splitlines()))})(?!\p{{Latin}}){_GAP}*+)+|[\s👍🙏👋👌]+"
)
_LONGEST = 80


def is_small_talk(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_SMALL_TALK.fullmatch(text.replace("’", "'")))
