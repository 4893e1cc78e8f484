"""Finds a reply that has a reference's words, or nearly, but does not answer the question with it.

The entailment model takes such a reply for a match. Nothing here makes one: it only forbids one.
"""

import re

_LONGEST = 2000
_SHORT = 5
"""The most words in a reference that is one of a question's alternatives, or a place."""

_OFFERED = re.compile(r"\b(\w+),? or (?:an? |the )?(\w+)")
_DENIAL = re.compile(r"\b(?:no|not|non|neither|never|without|unlike|than|instead)\b|n't")
_PREFIXES = (
    ("supra", "infra"),
    ("supra", "sub"),
    ("hyper", "hypo", "iso"),
    ("intra", "extra"),
    ("endo", "exo"),
    ("ipsi", "contra"),
    ("micro", "macro"),
    ("antero", "retro"),
    ("pre", "post"),
    ("dextro", "levo"),
)
_PREFIXED = [re.compile(rf"\b({'|'.join(group)})-?([a-z]{{5,}})") for group in _PREFIXES]
_COMPOUND = re.compile(
    r"\b([a-z]{4,12}?)o(?!log|graph|gen|scop|path|lyt|troph)([a-z]{2,12}(?:al|ic|ine|ar|ary|ac))\b"
)
_JOINS = re.compile(r"\b(?:and|between|with|meets?|joins?|enters?|behind)\b|[/&]")
_PROPORTION = re.compile(r"\b(?:than|under|over) (?:a |one[ -])?(?:half|third|quarter|twice)\b")
_GIVES_A_PROPORTION = re.compile(
    r"half|third|quarter|fifth|twice|double|times|ratio|percent|%|\b0\.\d|\d/\d|normal|enlarged"
    r"|\d[^\d.]{0,20} (?:of|in an?|against) [^\d.]{0,20}\d"
)
_SIDE = r"(?:left|right)"
_LIE = (
    r"(?:lie|sit|are(?: located| situated| positioned| found| seen| visible)?)"
    r" (?:in|on|at|above|below|under|behind|beside|near)"
)
_SETS_APART = r"\b(?:and|but|with|except|apart|save|though|although)\b"
_WHICH_ONE = re.compile(r"\bwhich (?:of the (?:two )?)?([a-z]{3,}?)s?\b")


def evades(reply: str, question: str, reference: str) -> bool:
    """Say whether the reference's own word is in the reply, but about something else."""
    reply, question, reference = _lowered(reply, question, reference)
    return _is_about_both(reply, question, reference) or _supposes(reply, question, reference)


def falls_short(reply: str, question: str, reference: str) -> bool:
    """Say whether a reply that the clinical rules cannot settle lacks what would decide it."""
    reply, question, reference = _lowered(reply, question, reference)
    if _PROPORTION.search(reference) and re.search(r"\d", reply):
        return not _GIVES_A_PROPORTION.search(reply)  # a length is no proportion
    return len(reference.split()) <= _SHORT and (
        _picks_the_other(reply, question, reference)
        or _has_the_other_prefix(reply, reference)
        or _names_half_of_a_place(reply, question, reference)
    )


def _lowered(*texts: str) -> list[str]:
    return [text[:_LONGEST].lower().strip() for text in texts]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _is_about_both(reply: str, question: str, reference: str) -> bool:
    """To "Which kidney?", "The kidneys lie in the right flank" is no answer."""
    asked = _WHICH_ONE.search(question)
    if not (asked and re.fullmatch(rf"(?:the )?{_SIDE}(?: {asked[1]})?\W*", reference)):
        return False
    of_both = re.match(rf"(?:both |the )+{asked[1]}s {_LIE}\b[^.,;]*\W*$", reply)
    singles_out = rf"\b{_SIDE}(?: (?:{asked[1]}|one|sided?)\b|\W*$)|{_SETS_APART}"
    return bool(of_both) and not re.search(singles_out, reply)


def _supposes(reply: str, question: str, reference: str) -> bool:
    """To "Is it smaller than if taken AP?", "If taken AP, it would be smaller" is the opposite."""
    supposed = re.match(r"(?:if|had|were)\b[^.,]{1,100},[^.]{1,100}?\bwould \w+ (\w+)", reply)
    is_comparison = re.search(r"\bthan (?:if|when|it would)\b", question)
    return bool(supposed and is_comparison and _words(reference) == {supposed[1]})


def _picks_the_other(reply: str, question: str, reference: str) -> bool:
    """Of "X or Y?" the reference is X, and the reply says only Y, or "both"."""
    wanted, given = _words(reference), _words(reply)
    both = re.match(r"both\b(?: the\b)? ?(\w*)", reply)
    # "Both kidneys have shrunk" is about the kidneys, not about the alternatives.
    subjects = _words(_OFFERED.sub("", question)) - {"is", "are", "of"}
    takes_both = bool(both and both[1] not in subjects and "both" not in question)
    for offered in map(set, _OFFERED.findall(question)):
        if len(wanted & offered) == 1 and not given & wanted & offered:
            is_other = bool(given & offered) and not _DENIAL.search(reply)
            if is_other or takes_both:
                return True
    return False


def _has_the_other_prefix(reply: str, reference: str) -> bool:
    """It has "extrahepatic" for "intrahepatic", and never the reference's word."""
    for pattern in _PREFIXED:
        wanted, given = set(pattern.findall(reference)), set(pattern.findall(reply))
        if {stem for _, stem in wanted - given} & {stem for _, stem in given - wanted}:
            return not _DENIAL.search(reply)
    return False


def _names_half_of_a_place(reply: str, question: str, reference: str) -> bool:
    """It has "frontal" for "frontoparietal", with nothing of the other half.

    Where it joins that half to something, the other may be there in plain words, as in "where the
    esophagus meets the stomach".
    """
    if not re.search(r"\b(?:where|which|locat\w+|site)\b", question):
        return False
    for first, second in _COMPOUND.findall(reference):
        named = [half for half in (rf"\b{first}", second[:4]) if re.search(half, reply)]
        if len(named) == 1:
            naming = (each for each in reply.split(".") if re.search(named[0], each))
            if not any(map(_JOINS.search, naming)):
                return True
    return False
