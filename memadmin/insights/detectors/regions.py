"""Names countries and states, since someone who moves to one may still live in the same town."""

_NAMES = """argentina|australia|austria|belgium|brazil|canada|chile|china|colombia|czechia|denmark|egypt|england|europe
    finland|france|germany|greece|hungary|india|indonesia|ireland|israel|italy|japan|kenya|(?:south )?korea|malaysia
    mexico|morocco|netherlands|new zealand|nigeria|norway|pakistan|peru|philippines|poland|portugal|romania|russia
    scotland|south africa|spain|sweden|switzerland|taiwan|thailand|turkey|u\\.?k|ukraine|united (?:kingdom|states)
    u\\.?s(?:\\.?a)?|states|america|vietnam|wales|alabama|alaska|arizona|arkansas|california|colorado|connecticut
    delaware|florida|georgia|hawaii|idaho|illinois|indiana|iowa|kansas|kentucky|louisiana|maine|maryland|massachusetts
    michigan|minnesota|mississippi|missouri|montana|nebraska|nevada|new (?:hampshire|jersey|mexico|york)|ohio|oklahoma
    (?:north|south) (?:carolina|dakota)|oregon|pennsylvania|rhode island|tennessee|texas|utah|vermont|(?:west )?virginia
    washington|wisconsin|wyoming|alberta|british columbia|ontario|quebec|bavaria|queensland|bayern|deutschland|españa
    méxico|росси[июя]|日本|中国"""

REGIONS = "|".join(map(str.strip, _NAMES.splitlines()))  # A pattern, in lower case.
