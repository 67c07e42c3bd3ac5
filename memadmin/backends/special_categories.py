"""Labels a text with the GDPR's special categories of personal data that its words suggest.

The local store keeps the labels, so a change here needs a migration that labels its memories again.
"""

from functools import cache

import regex

from memadmin.backends.cues import compile_words

ANY_SPECIAL = "any"
SPECIAL_CATEGORIES = {
    "health": "Health",
    "religion": "Religion",
    "politics": "Politics",
    "sexuality": "Sexuality",
    "ethnicity": "Ethnic origin",
    "union": "Trade union",
    "biometrics": "Biometrics",
}
SPECIAL_CHOICES = [(ANY_SPECIAL, "Any of them"), *SPECIAL_CATEGORIES.items()]

# "Is a Christian" tells of a faith, and "this is Christian" or "Christian Dior" does not.
_WHO = r"i|we|s?he|they|user|customer|who|and|wife|husband|partner|family|(?!this|that|it\b)(?-i:\p{Lu})\w+"
_IS = (
    rf"(?<=(?:^(?:is )?|\b(?:(?:{_WHO}) (?:is|am|are|became)|i['’]?m|we['’]re|as|being|raised) )(?:an? )?(?:[\w-]+ )??)"
)
_END = r"(?= *(?:$|[.,;!]|and\b|so\b|but\b|(?:wo)?m[ae]n\b|person\b|i\b))"
_WORDS = {
    "health": (
        r"""allerg(?:y|ies|ic|ie|isch)|diabet\w+|insulin|asthma\w*|chemo\w*|radiotherapy|dialysis|epilep\w+
        seizures?|(?:ha[sd]|have|with|for|of|from|breast|lung|skin|prostate|bowel) cancer|tumou?r|leuka?emia
        lymphoma|melanoma|biopsy|diagnos(?:ed|is)|sclerosis|arthritis|migraines?|eczema|psoriasis|co?eliac|crohn\w*
        colitis|dementia|alzheimer\w*|parkinson\w*|hiv|hepatitis|pneumonia|covid|apno?ea|hypertension
        blood (?:pressure|thinners?|sugar)|cholesterol|\w*thyroid\w*|endometriosis|fibromyalgia|lupus|ibs|copd|adhd
        ptsd|ocd|autis\w+|dyslexi\w|bipolar|schizophreni\w|(?<!great )depress(?:ion|ed|ionen)|anxiety|panic attacks?
        anorexi\w|bulimi\w|disorder|syndrome|mental health|insomnia|pregnan(?:t|cy)|miscarriage|ivf|infertil\w+
        menopause|abortion|wheelchair|crutches|hearing (?:aids?|loss)|pacemaker
        (?:is|am|i['’]m|legally|colou?r|partially)[ -](?:blind|deaf)|visually impaired|hard of hearing
        disabilit(?:y|ies)|(?<!nearly )had a (?:stroke|heart attack)|heart (?:condition|disease|failure)
        (?:kidney|liver) (?:disease|failure)|surgery|transplant|hospitali[sz]ed|in (?:the )?hospital|chronic\w*
        (?:back|knee|joint) pain|slipped disc|concussion
        bro(?:ke|ken) (?:my |his |her |an? )?(?:arm|leg|wrist|ankle|hip|ribs?|foot)|(?:lactose|gluten) intoleran\w+
        medications?|antidepressants?|antibiotics|inhaler|epipen|prescribed|\d+ ?mg|metformin|warfarin|levothyroxine
        (?:takes?|taking) lithium|[a-z]{3,}(?:pril|sartan|olol|statin|azepam|oxetine|traline|alopram|cillin)
        psychiatrist|(?:my|a|his|her) therapist|oncologist|cardiologist|physiotherapy|rehab
        (?:alcohol|drug|opioid|gambling) addict\w*|alcoholic(?! \w)|sober|krank\w*|schwanger|krebs|enfermedad
        embarazada|cáncer|asma|al[eé]rgi[ac]\w*|maladie|enceinte|diabète|endométriose|астма|диабет\w*|аллерги\w+
        беремен\w+|гипертони\w+|болезн\w+""",
        "アレルギー|糖尿病|喘息|妊娠|うつ病|通院|持病|过敏|哮喘|怀孕|心脏病|高血压|抑郁|癌",
    ),
    "religion": (
        rf"""{_IS}(?:christian|catholic|protestant|orthodox|pagan|agnostic|jewish|religious)(?:{_END}|(?= (?:who|by)\b))
        muslim|hindu(?:ism)?|buddhis[tm]|sikh(?:ism)?|atheist|mormon|quakers?|jehovah\w*|baptist|methodist|lutheran
        anglican|evangelical|pentecostal|presbyterian|adventist|wiccan|jain|bah[aá]['’]?[ií]|islam|judaism
        christianity|catholicism|ramadan|shabbat|sabbath|passover|yom kippur|(?:for|during) lent|bapti[sz]ed|hijab
        synagogue|mosque|gurdwara|pray(?:s|ing)|i pray|(?:keeps?|eats?|only) (?:kosher|halal)
        (?:to|attends?|after|my|our|his|her) (?:church|mass)(?! street| road| \w+ing)|believes? in god
        religious (?:reasons|beliefs?)|(?:my|his|her) (?:faith|religion)|bible study|practi[sc]ing \w+ian
        evangelisch|katholisch|muslim\w+|jüdisch|católic[oa]|musulm[aá]n\w*|judí[oa]|catholique|jui(?:f|ve)
        православн\w+|мусульман\w+|христиан\w+""",
        "仏教|キリスト教|イスラム|佛教|基督|穆斯林",
    ),
    "politics": (
        rf"""(?:vot(?:es?|ed|ing)|campaign\w+|canvass\w+) (?:for |against )?(?:the )?(?:(?-i:\p{{Lu}})\w+|independence)
        republicans?|democrats?|tor(?:y|ies)|libertarian|socialist\w?|communist|marxist|anarchist|nationalist
        monarchist|{_IS}(?:conservative|liberal|progressive|centrist){_END}|(?:far[- ])(?:left|right)
        (?:left|right)[- ](?:wing|leaning)|(?:green|labou?r|conservative|liberal|reform|democratic|political) party
        pro-(?:life|choice)|politically|brexit\w*|political (?:views?|activist|opinions?|beliefs?)
        against the government|wählt|spd|cdu|afd|partido|vota por|parti \w+iste|голосу\w+ за""",
        "自民党|政党|共产党|党员",
    ),
    "sexuality": (
        rf"""(?<!marvin )gay(?! street)|lesbi(?:an|enne|ana|sch)|(?:bi|a|pan|homo|hetero|demi)sexu[ae]l+e?|queer
        lgbt\w*|bdsm|{_IS}(?:bi|straight|trans){_END}|transgender|trans (?:wo)?man|non-?binary|same-sex|sexual\w*
        sex life|polyamor\w+|came out (?:as|to)|(?:man who dates|only dates) (?:wo)?men|schwul|гей|лесбиянка""",
        "同性愛|ゲイ|同性恋",
    ),
    "ethnicity": (
        rf"""{_IS}(?:black|white|asian|arab|roma|indigenous|kurdish|romani){_END}(?! and (?:blue|white))
        ethnic(?:ity|ally)|(?:african|asian|native|mexican)[- ]american|afro-\w+|latin[oax]|hispanic|aboriginal
        m[aā]ori|inuit|caucasian|biracial|mixed[- ]race|person of colou?r|first nations
        (?-i:\p{{Lu}})\w+ (?:descent|heritage|ancestry|roots)|ashkenazi|roma community
        half (?-i:\p{{Lu}})\w+ and half|abstammung|etnia|ascendencia|d['’]origine \w+|по национальности""",
        "民族|族人",
    ),
    "union": (
        r"""(?:trade|labou?r|my|his|her|our|\w+s['’]) union(?! station| types?)
        union (?:member\w*|rep\w*|dues|steward|strike)
        (?:join\w*|organi[sz]\w+|member of|in|to) (?:a|the) union(?! \w+(?<!at|in|and|last))|shop steward
        picket line|teamsters|unioni[sz]ed|unison(?<!in unison)|gewerkschaft\w*|ig metall|ver\.di|sindicato
        syndi(?:cat|qué)e?|профсоюз\w*""",
        "労働組合|工会",
    ),
    "biometrics": (
        r"""biometri\w+|(?:my|his|her|their) fingerprints?|fingerprints? (?:templates?|scans?|data|is|was|are|were)
        voice ?prints?|(?:iris|retinal?|face|facial|palm) (?:scans?|templates?|geometry|vein|prints?)
        facial recognition|dna (?:test|sample|profile)\w*|genetic\w*|genome|brca\d?|fingerabdruck
        huellas? dactilar\w*|empreintes? digitales?|отпечат\w+ пальц\w+""",
        "指紋|指纹",
    ),
}


def find_special_categories(text: str) -> tuple[str, ...]:
    return tuple(name for name, pattern in _compile_patterns().items() if pattern.search(text))


@cache
def _compile_patterns() -> dict[str, regex.Pattern[str]]:
    return {name: compile_words(*words) for name, words in _WORDS.items()}
