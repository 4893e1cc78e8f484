"""Tells whether a report is in English. To the rules, "kein Pneumothorax" would be a finding."""

import re

_ENGLISH = (
    "the|and|of|with|without|there|are|not|or|seen|left|right|lungs?|heart|clear|normal(?= \\w)"
    "|within|findings|impression|evidence|size|acute|unchanged|small|chest|upper|lower|effusions?"
)
# A model-written list of frequent words that English reports lack, by language: German, Dutch,
# French, Spanish, Portuguese, Italian, the Nordic languages, Polish, Czech, Turkish, Indonesian.
_OTHER = (
    "kein\\w{0,2}|und|der|das|nicht|ohne|mit|rechts\\w*|links\\w*|beidseits|befund|beurteilung"
    "|nachweis|\\w*erguss|unauff\\w+|geen|het|een|van|niet|zonder|conclusie|rechter\\w*|linker\\w*"
    "|pas|les|des|une|sans|avec|droite?|gauche|aucune?|du|de|\\w?panchement|poumons?"
    "|sin|con|del|los|las|hay|derech[oa]|izquierd[oa]|derrame|neumot\\wrax|hallazgos|se"
    "|sem|n\u00e3o|direit[oa]|esquerd[oa]|aus\\wncia|pneumot\u00f3rax"
    "|di|della|senza|destr[oa]|sinistr[oa]|pneumotorace|versamento|nessuna?|segni"
    "|ingen|inga|och|og|ikke|inte|uten|utan|uden|h\u00f6ger\\w*|v\u00e4nster\\w*|venstre|h\u00f8[jy]re"
    "|ei|oikea\\w*|vasem\\w+|bez|nie|brak|praw\\w+|lew[eoy]\\w*|vpravo|vlevo"
    "|ve|yok\\w*|izlen\\w+|saptan\\w+|tidak|tampak|kanan|kiri"
)
_IS_ENGLISH, _IS_OTHER = (re.compile(rf"(?i)\b(?:{words})\b") for words in (_ENGLISH, _OTHER))
_LETTER, _NOT_LATIN = re.compile(r"[^\W\d_]"), re.compile(r"[^\W\d_\0-\u024f]")
_HEADING = re.compile(r"(?m)^[A-Z]+:")


def is_english(text: str) -> bool:
    text = _HEADING.sub("", text)  # a format's reader may have put English headings in
    if not text.isascii() and 4 * len(_NOT_LATIN.findall(text)) > len(_LETTER.findall(text)):
        return False
    foreign = len(_IS_OTHER.findall(text))
    return not foreign or 2 * foreign <= len(_IS_ENGLISH.findall(text))
