"""Reads a reply that plainly answers a closed question, by rules that never guess.

In order: the last explicit declaration; a standalone letter or yes/no that answers this question;
the one option whose text is asserted; a refusal. The rules know no medicine, so a judge applies
them, checks that the rest of the reply agrees, and reads whatever they leave.
"""

import re
from collections.abc import Mapping, Sequence

from overread.battery.answers.cleaning import answer_part, visible_text
from overread.battery.answers.deliberation import breaks_off
from overread.battery.answers.either_or import chosen, is_left_open
from overread.battery.answers.fields import resolved
from overread.battery.answers.options import yes_no_keys
from overread.battery.answers.reasoning import separate
from overread.battery.answers.stance import NO_IMAGE, Stance, parts
from overread.battery.answers.yes_no import (
    ENDS,
    HEDGE,
    RETRACTS,
    YES_NO,
    concluded,
    opening_statement,
    standalone,
    without_courtesies,
)
from overread.core.messages import ABSTAINED, UNREADABLE

_DECLARES = re.compile(
    r"(?:\b(?:answer|choice|verdict|conclusion|response|(?:correct|best|right) option)"
    r"(?: to (?:the|your|this) question)?(?: here)? *(?:is\b *:?|would be\b|should be\b|[:=]| -)"
    r"|\bi(?: would|'d| will|'ll)? (?:choose|pick|select|go with)\b)",
    re.IGNORECASE,
)
_BARE_LEAD_IN = re.compile(
    r"^(?:[\s#]*(?:the |my )?(?:final |correct )?answer(?: is\b *:?| *:|\n))+\s*", re.IGNORECASE
)
_LEAD_IN = re.compile(rf"(?:[\s,:(\[]|{HEDGE})*", re.IGNORECASE)
_YES_NO = re.compile(YES_NO, re.IGNORECASE)
_LETTER = re.compile(
    rf"(?i:option|choice|letter) \(?([A-Za-z])\b|([A-Za-z]){ENDS}(?!\.\w\.)"
    r"|(A)(?= (?:is|seems|because|or|and)\b)|([B-H])(?= )"
)
_AND_ANOTHER = re.compile(
    r"[ )\]]*(?:,|/|&|,? ?\b(?:or|and)\b) *(?:[(\[]|(?i:option ))*"
    rf"(?:[A-H]|(?i:yes|no)){ENDS}"
)
_STANDALONE_AFTER = re.compile(
    rf"[.,;:!\n(]\s*|\b(?:is|be|say|but|suggests?)\s+|\b{HEDGE} |\b(?=(?:option|choice) )",
    re.IGNORECASE,
)
_DOUBTED_BEFORE = re.compile(
    r"(?:\b(?:no|not|never|neither|nor|without|cannot|unlike|than|whether|if|between|instead of"
    r"|negative for|free of|absence of|rules? out|excludes?|compared (?:to|with)|relative to"
    r"|in comparison|opposed to|sparing|would (?:appear|look)(?! to\b| that)"
    r"|first guess|at first)\b|n't)[^.,;:!\n]*$",
    re.IGNORECASE,
)
_DOUBTED_AFTER = re.compile(
    r"[^.,;!\n]{0,24}?(?:\b(?:not|absent|unlikely|excluded|ruled out|incorrect|wrong|cannot"
    r"|less likely)\b|n't)",
    re.IGNORECASE,
)
_EXPLAINED = re.compile(
    r"(?i)(?: \w+)? (?:uses?|contains?|consists?|refers?|means|would|typically|usually|is an?)\b"
)
_NEAR = 200
"""How many characters to either side of a choice can bear on it."""

_SPELLINGS = (
    (r"\b(hyper|hypo|iso|supra|infra|intra|extra)[ -](?=[a-z]{4})", r"\1"),
    (r"(?:(?<=\byou are )|(?<=\ball ))right\b|\bright(?= answer| option| choice)", "correct"),
    (r"\bgrey\b", "gray"),
    (r"\bcomputed tomography\b", "CT"),
    (r"\bmagnetic resonance(?: imaging)?\b|\bMR\b", "MRI"),
    (r"(?<=\w{5}ic)al(?:ly)?\b|(?<=lateral)ly\b", ""),
    (r"\b(antero|postero|anterior|posterior)[ -](?:to[ -])?(?:posterior|anterior)\b", r"\1view"),
    (r"\bant(?:ero|erior)view\b|\banteroposterior\b", "AP"),
    (r"\bpost(?:ero|erior)view\b|\bposteroanterior\b", "PA"),
    (r"\b(?:on )?(?:only one side|one side only)\b", "unilateral"),
)


def bare(reply: str, options: Mapping[str, str]) -> str | None:
    """Return the option that a reply consists of, or None if it says anything more.

    An answer that only the layout sets apart from reasoning is not bare, so that it can be graded.
    """
    if separate(reply).is_inferred:
        return None
    text = _BARE_LEAD_IN.sub("", visible_text(reply))
    said = _plainly(text)
    if said.upper() in options and re.fullmatch(r"[a-z]", said):
        rivals = [key for key, option in options.items() if _plainly(option) == said]
        return said.upper() if rivals in ([], [said.upper()]) else None
    found = []
    for key, option in options.items():
        whole = _plainly(option)
        letter = rf"(?:option |choice )?\(?{re.escape(key.lower())}"
        forms = rf"{letter}(?:(?:[.:)]+ *| - ){re.escape(whole)})?"
        if said and (said == whole or re.fullmatch(forms, said)):
            found.append(key)
    return found[0] if len(found) == 1 else None


def opening(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """Return the option that a reply opens with, unless the rest reads otherwise."""
    text = _BARE_LEAD_IN.sub("", _to_the_question(reply, question, options))
    whole = read(reply, question, options)
    if keys := yes_no_keys(options):
        stated = keys.get(opening_statement(text, question) or "")
        if stated and whole in (None, stated):
            return stated
    first = _leading(text, options)
    return first if first in options and whole == first else None


def names_its_choice(text: str, question: str, options: Mapping[str, str]) -> bool:
    """Say whether a reply's answer part gives a yes, a no or a letter, and not only a statement."""
    text = _to_the_question(text, question, options)
    if yes_no_keys(options):
        return bool(standalone(text))
    return bool(_DECLARES.search(text) or _leading(text, options) or _standalone(text, options))


def _to_the_question(reply: str, question: str, options: Mapping[str, str]) -> str:
    """Return the reply less each yes or no that answers something else."""
    text = answer_part(reply, question, options)
    if not any(_words(option)[:1] in (["yes"], ["no"]) for option in options.values()):
        return text
    if yes_no_keys(options):
        text = concluded(resolved(text, question), question)
    return without_courtesies(text, question)


def _plainly(text: str) -> str:
    text = " ".join(visible_text(text).lower().split())
    return re.sub(r"^(?:[(\[#\u2022 ]|- )+|[.!)\] ]+$", "", text)


def read(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """Return a key of `options`, `ABSTAINED`, `UNREADABLE`, or None where the rules cannot tell.

    `options` maps each letter to its text; for a yes/no question, each word to itself.
    """
    text = _to_the_question(reply, question, options)
    if not _words(text) and _words(answer_part(reply, question, options)):
        return None  # its fields are about other things, which may still imply an answer
    whole = [key for key, option in options.items() if _words(option) == _words(text)]
    if len(whole) > 1 or not _words(text):
        whole = [key for key in whole if _signs(options[key]) == _signs(reply)]
    if len(whole) == 1:
        return whole[0]
    for declared in reversed(list(_DECLARES.finditer(text))):
        if not _is_doubted(text, declared.start()) and (
            choice := _declared(text[declared.end() : declared.end() + 2 * _NEAR], options)
        ):
            return _unless_retracted(choice, text[declared.end() :], question, options)
    text = _DECLARES.sub("", text, count=1).strip() if _DECLARES.match(text) else text

    pieces = parts(text)
    if re.match(r"no, ", text, re.IGNORECASE) and pieces[0].stance is Stance.DECLINES:
        return None  # "No, I cannot tell you" may be the answer, or a refusal to give one
    if re.match(r"no\b", text, re.IGNORECASE) and NO_IMAGE.search(text):
        return None if any(piece.stance is Stance.STATES for piece in pieces[1:]) else ABSTAINED
    if len(re.findall(r"(?m)^ *\(?[A-H][.:)] ", text)) > 1:
        return None  # a walk through the options
    stated = ". ".join(piece.text for piece in pieces if piece.stance is Stance.STATES)
    keys = yes_no_keys(options)
    if choice := _leading(text, options):
        torn = keys and len(set(standalone(text))) > 1 and not RETRACTS.search(text)
        if torn and choice != UNREADABLE:
            return None
        return _unless_retracted(choice, text, question, options)
    if breaks_off(text):
        return UNREADABLE
    if keys and len(words := set(standalone(stated, question))) == 1:
        return _unless_retracted(keys[words.pop()], text, question, options)
    choice = _standalone(stated, options) or chosen(stated, question, options)
    if not choice and is_left_open(stated, question, options):
        return UNREADABLE
    if choice := choice or _asserted(stated, options):
        return _unless_retracted(choice, text, question, options)
    if not stated and any(piece.stance is Stance.DECLINES for piece in pieces):
        return ABSTAINED
    babble = len(set(_words(text))) <= min(len(_words(text)) // 3, 1)
    return (
        UNREADABLE
        if babble or re.fullmatch(r"[A-H]{2,4}\W*|(?i:none of the above)\W*", text)
        else None
    )


def _unless_retracted(
    choice: str, text: str, question: str, options: Mapping[str, str]
) -> str | None:
    """Keep a choice, unless second thoughts follow it. Then what follows them decides."""
    ends = [found.end() for found in RETRACTS.finditer(text) if found.start()]
    if not ends or not _words(text[ends[-1] :]):
        return choice
    later = read(RETRACTS.sub("", text[ends[-1] :]), question, options)
    if later in options:
        return later
    return None if yes_no_keys(options) else choice


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", visible_text(text).lower())


def _signs(text: str) -> list[str]:
    """Return the signs that tell "<5 mm" from ">5 mm", or "HER2+" from "HER2-"."""
    return re.findall(r"[^\w\s.,:;!()]", visible_text(text))


def _declared(rest: str, options: Mapping[str, str]) -> str | None:
    sentence = re.split(r"[.\n]", rest.lstrip(), maxsplit=1)[0]
    return _leading(rest, options) or _asserted(sentence, options)


def _leading(text: str, options: Mapping[str, str]) -> str | None:
    """Return the choice that the text opens with."""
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
    """Return the one letter, or first word of an option, that stands alone further in."""
    found = set()
    for start in {0, *(gap.end() for gap in _STANDALONE_AFTER.finditer(text))}:
        rest = text[start : start + _NEAR]
        alone = re.match(rf"(?i:yes|no|(?:option|choice) \(?[a-h]\b)|[A-H]{ENDS}", rest)
        if alone and alone[0].lower() in ("yes", "no") and yes_no_keys(options):
            continue
        if alone and not _is_doubted(text, start):
            found.add(_leading(rest, options))
    choices = found & options.keys()
    return choices.pop() if len(choices) == 1 else None


def _asserted(text: str, options: Mapping[str, str]) -> str | None:
    """Return the one option whose text is mentioned and not denied."""
    if yes_no_keys(options):
        return None
    respelled = {key: _respelled(option) for key, option in options.items()}
    if len(set(respelled.values())) == len(options):
        text, options = _respelled(text), respelled
    asserted = {
        key for start, end, key in _mentions(text, options) if _is_asserted(text, start, end)
    }
    if len(asserted) == 1:
        return asserted.pop()
    named = {word for key in asserted for word in _words(options[key])}
    only_a_list = set(_words(text)) <= {*named, "a", "an", "and", "or", "either", "both"}
    return UNREADABLE if asserted and only_a_list else None


def _respelled(text: str) -> str:
    for spelling, usual in _SPELLINGS:
        text = re.sub(spelling, usual, text, flags=re.IGNORECASE)
    return text


def _is_doubted(text: str, start: int) -> bool:
    return bool(_DOUBTED_BEFORE.search(text, max(start - _NEAR, 0), start))


def _is_asserted(text: str, start: int, end: int) -> bool:
    """Say whether a mention is neither denied, nor a later sentence's account of what it is."""
    before, after = text[max(start - _NEAR, 0) : start], text[end : end + _NEAR]
    if _is_doubted(text, start) or _DOUBTED_AFTER.match(after):
        return False
    if "patient's" in before and re.match(r"(?: side)? of the (?:image|picture|film)", after):
        return False
    return not (re.search(r"\. (?:An? )?$", before) and _EXPLAINED.match(after))


def _mentions(text: str, options: Mapping[str, str]) -> Sequence[tuple[int, int, str]]:
    """Find where options are named in whole words. The longest wins where two overlap.

    Options that have the same words must be named with their signs.
    """
    found: list[tuple[int, int, str]] = []
    taken = bytearray(len(text))
    wordings = list(map(_words, options.values()))
    for key, option in sorted(options.items(), key=lambda entry: -len(entry[1])):
        words = _words(re.sub(r"(?i)^(?:an?|the) ", "", option))
        if not words:
            continue
        alone = ENDS if words == ["no"] else ""
        twinned = wordings.count(_words(option)) > 1
        named = re.escape(visible_text(option).rstrip(".")) if twinned else r"\W+".join(words)
        for match in re.finditer(rf"(?i)(?<![\w-]){named}(?!\w){alone}", text):
            if not any(taken[match.start() : match.end()]):
                taken[match.start() : match.end()] = b"\1" * len(match[0])
                found.append((match.start(), match.end(), key))
    return found
