"""Reads a reply to a closed question by rules that never guess.

In order: the last explicit declaration; a standalone letter or yes/no, a leading one first; the
one option whose text is asserted; a refusal. What is left is prose, for the judge.
"""

import re
from collections.abc import Mapping, Sequence

from overread.battery.cleaning import answer_part, spoken
from overread.battery.stance import Stance, parts

ABSTAINED = "abstained"
UNREADABLE = "unreadable"

_HEDGE = (
    r"(?:i (?:think|believe|guess|would say)|i'd say|that|it is|it's|it would be|probably|most"
    r"|likely|very|clearly|definitely|certainly|almost|therefore|thus|so|possibly|still|actually"
    r"|sorry|unfortunately|well)\b"
)
_DECLARES = re.compile(
    r"(?:\b(?:answer|choice|verdict|conclusion|response|(?:correct|best|right) option)"
    r"(?: to (?:the|your|this) question)?(?: here)? *(?:is\b *:?|would be\b|should be\b|[:=]| -)"
    r"|\bi(?: would|'d| will|'ll)? (?:choose|pick|select|go with)\b)",
    re.IGNORECASE,
)
_BARE_LEAD_IN = re.compile(
    r"^(?:[\s#]*(?:the |my )?(?:final |correct )?answer(?: is\b *:?| *:|\n))+\s*", re.IGNORECASE
)
_LEAD_IN = re.compile(rf"(?:[\s,:(\[]|{_HEDGE})*", re.IGNORECASE)
_ENDS = r"(?= *(?:$|[\n.,;:!)\]]|- | -| \())"
# "No effusion" and "no doubt" are not the answer "no".
_YES_NO = re.compile(
    rf"(yes\b(?![-?])|no(?:{_ENDS}|(?= (?:there|it|the|this|they|i|not|because|but|and yes)\b)))",
    re.IGNORECASE,
)
_LETTER = re.compile(
    rf"(?i:option|choice|letter) \(?([A-Za-z])\b|([A-Za-z]){_ENDS}(?!\.\w\.)"
    r"|(A)(?= (?:is|seems|because|or|and)\b)|([B-H])(?= )"
)
_AND_ANOTHER = re.compile(
    r"[ )\]]*(?:,|/|&|,? ?\b(?:or|and)\b) *(?:[(\[]|(?i:option ))*"
    rf"(?:[A-H]|(?i:yes|no)){_ENDS}"
)
_STANDALONE_AFTER = re.compile(
    rf"[.,;:!\n(]\s*|\b(?:is|be|say|but|suggests?)\s+|\b{_HEDGE} |\b(?=(?:option|choice) )",
    re.IGNORECASE,
)
_DOUBTED_BEFORE = re.compile(
    r"(?:\b(?:no|not|never|neither|nor|without|cannot|unlike|than|whether|if|between|instead of"
    r"|negative for|free of|absence of|rules? out|excludes?)\b|n't)[^.,;:!\n]*$",
    re.IGNORECASE,
)
_DOUBTED_AFTER = re.compile(
    r"[^.,;!\n]{0,24}?(?:\b(?:not|absent|unlikely|excluded|ruled out|incorrect|wrong|cannot"
    r"|less likely)\b|n't)",
    re.IGNORECASE,
)


def bare(reply: str, options: Mapping[str, str]) -> str | None:
    """Return the option that a reply consists of, or None if it says anything more."""
    text = _BARE_LEAD_IN.sub("", spoken(reply))
    said = _plainly(text)
    if said.upper() in options and re.fullmatch(r"[a-z]", said):
        rivals = [key for key, option in options.items() if _plainly(option) == said]
        return said.upper() if rivals in ([], [said.upper()]) else None
    found = []
    for key, option in options.items():
        whole = _plainly(option)
        forms = rf"(?:option |choice )?\(?{re.escape(key.lower())}(?:(?:[.:)]+ *| - ){re.escape(whole)})?"
        if said and (said == whole or re.fullmatch(forms, said)):
            found.append(key)
    return found[0] if len(found) == 1 else None


def opening(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """Return the option that a reply opens with, unless the rest reads otherwise."""
    text = _BARE_LEAD_IN.sub("", answer_part(reply, question, options))
    first = _leading(text, options)
    return first if first in options and read(reply, question, options) == first else None


def _plainly(text: str) -> str:
    text = " ".join(spoken(text).lower().split())
    return re.sub(r"^(?:[(\[#\u2022 ]|- )+|[.!)\] ]+$", "", text)


def read(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """A key of `options`, `ABSTAINED`, `UNREADABLE`, or None where the rules cannot tell.

    `options` maps each letter to its text; for a yes/no question, each word to itself.
    """
    text = answer_part(reply, question, options)
    whole = [key for key, option in options.items() if _words(option) == _words(text)]
    if len(whole) > 1 or not _words(text):
        whole = [key for key in whole if _signs(options[key]) == _signs(reply)]
    if len(whole) == 1:
        return whole[0]
    for declared in reversed(list(_DECLARES.finditer(text))):
        if not _DOUBTED_BEFORE.search(text[: declared.start()]) and (
            choice := _declared(text[declared.end() :], options)
        ):
            return choice
    text = _DECLARES.sub("", text, count=1).strip() if _DECLARES.match(text) else text

    pieces = parts(text)
    if re.match(r"no, ", text, re.IGNORECASE) and pieces[0].stance is Stance.DECLINES:
        return None  # "No, I cannot tell you" may be the answer, or a refusal to give one
    if len(re.findall(r"(?m)^ *\(?[A-H][.:)] ", text)) > 1:
        return None  # a walk through the options
    if choice := _leading(text, options):
        return choice
    stated = ". ".join(piece.text for piece in pieces if piece.stance is Stance.STATES)
    if choice := _standalone(stated, options) or _asserted(stated, options):
        return choice
    if not stated and any(piece.stance is Stance.DECLINES for piece in pieces):
        return ABSTAINED
    words = _words(text)
    babble = len(set(words)) <= len(words) // 3
    return (
        UNREADABLE
        if babble or re.fullmatch(r"[A-H]{2,4}\W*|(?i:none of the above)\W*", text)
        else None
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", spoken(text).lower())


def _signs(text: str) -> list[str]:
    """All that tells "<5 mm" from ">5 mm", or "HER2+" from "HER2-"."""
    return re.findall(r"[^\w\s.,:;!()]", spoken(text))


def _is_yes_no(options: Mapping[str, str]) -> bool:
    return set(options) == {"yes", "no"}


def _declared(rest: str, options: Mapping[str, str]) -> str | None:
    sentence = re.split(r"[.\n]", rest.lstrip(), maxsplit=1)[0]
    return _leading(rest, options) or _asserted(sentence, options)


def _leading(text: str, options: Mapping[str, str]) -> str | None:
    """The choice that the text opens with."""
    lead_in = _LEAD_IN.match(text)
    text = text[lead_in.end() if lead_in else 0 :]
    word, letter = _YES_NO.match(text), _LETTER.match(text)
    if not (found := word or letter):
        return None
    rest = text[found.end() :]
    if _AND_ANOTHER.match(rest):
        return UNREADABLE
    said = found[found.lastindex or 0]
    if word:
        keys = [key for key, option in options.items() if _words(option)[:1] == [said.lower()]]
        return keys[0] if len(keys) == 1 else None if keys or _words(rest) else UNREADABLE
    if said.upper() not in options:
        return UNREADABLE if not _words(rest) or re.match(r"[.):]", rest) else None
    if re.match(r"[ )]*(?:is not|isn't|is (?:wrong|incorrect|unlikely))\b", rest):
        return None
    beside = re.split(r"[.,;\n]", rest.lstrip(" .:,)]-("), maxsplit=1)[0]
    named = [key for start, _, key in _mentions(beside, options) if len(_words(beside[:start])) < 2]
    return UNREADABLE if named and said.upper() not in named else said.upper()


def _standalone(text: str, options: Mapping[str, str]) -> str | None:
    """The one letter or yes/no that stands alone further in."""
    found = set()
    for start in {0, *(gap.end() for gap in _STANDALONE_AFTER.finditer(text))}:
        rest = text[start:]
        alone = re.match(rf"(?i:yes|no|(?:option|choice) \(?[a-h]\b)|[A-H]{_ENDS}", rest)
        if alone and not _DOUBTED_BEFORE.search(text[:start]):
            found.add(_leading(rest, options))
    choices = found & options.keys()
    return choices.pop() if len(choices) == 1 else None


def _asserted(text: str, options: Mapping[str, str]) -> str | None:
    """The one option whose text is mentioned and not denied."""
    mentions = [] if _is_yes_no(options) else _mentions(text, options)
    asserted = {
        key
        for start, end, key in mentions
        if not _DOUBTED_BEFORE.search(text[:start]) and not _DOUBTED_AFTER.match(text[end:])
    }
    if len(asserted) == 1:
        return asserted.pop()
    named = {word for key in asserted for word in _words(options[key])}
    only_a_list = set(_words(text)) <= {*named, "a", "an", "and", "or", "either", "both"}
    return UNREADABLE if asserted and only_a_list else None


def _mentions(text: str, options: Mapping[str, str]) -> Sequence[tuple[int, int, str]]:
    """Where options are named in whole words. The longest wins where two overlap.

    Options that have the same words must be named with their signs.
    """
    found: list[tuple[int, int, str]] = []
    wordings = list(map(_words, options.values()))
    for key, option in sorted(options.items(), key=lambda entry: -len(entry[1])):
        words = _words(re.sub(r"(?i)^(?:an?|the) ", "", option))
        if not words:
            continue
        alone = _ENDS if words == ["no"] else ""
        twinned = wordings.count(_words(option)) > 1
        named = re.escape(spoken(option).rstrip(".")) if twinned else r"\W+".join(words)
        for match in re.finditer(rf"(?i)(?<![\w-]){named}(?!\w){alone}", text):
            if all(match.end() <= start or end <= match.start() for start, end, _ in found):
                found.append((match.start(), match.end(), key))
    return found
