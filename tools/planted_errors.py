"""Plants one error in a real report, or rewords it faithfully, with no help from the judge.

The edits are model-written patterns. Each gives None for a report that it does not suit.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random

from overread.core.draft_errors import ErrorKind

Sections = Sequence[Sequence[str]]
"""The sentences of the findings, and those of the impression."""

Edit = Callable[[Sections, Random], Sections | None]

FINDINGS = (
    *("effusion", "pneumothorax", "atelecta", "fracture", "hernia", "scoliosis", "pneumonia"),
    *("edema", "mass", "pacemaker", "tortu", "clips", "(?:catheter|picc)", "(?:scar|fibro)"),
    *("(?:cardiomegaly|enlarge)", "(?:granulom|nodul)", "(?:emphysem|copd|obstructive)"),
    "(?:opacit|densit|air ?space|consolidat|infiltrat)",
    "(?:degenerat|spondylo|osteophyt|arthriti)",
)
"""The words for each finding. An edit is made in every sentence that asserts it."""

INVENTED = {
    "effusion|fluid|blunt": "There is a moderate left pleural effusion.",
    "pneumothora": "A small right apical pneumothorax is present.",
    "fracture|deformit": "Acute fractures of the left sixth and seventh ribs.",
    "pneumoperit|free (?:\\w+ )?air": "There is free air under the right hemidiaphragm.",
    "nodul|mass|granulom": "A 12 mm nodule is seen in the right upper lobe.",
    "pneumonia|infect": "Right lower lobe pneumonia.",
    "pace|defib|icd": "A dual-lead pacemaker is in place.",
    "tube": "An endotracheal tube ends 4 cm above the carina.",
    "hernia": "Large hiatal hernia.",
    "azygos": "An azygos lobe is noted.",
    "bullet|foreign|metal": "A bullet is lodged in the left axilla.",
}
"""A sentence to add, after the words that a report must not already assert."""

SYNONYMS = {
    r"\bcardiomegaly\b": "enlargement of the heart",
    r"\bheart size\b": "cardiac size",
    r"\bpleural effusions?\b": "pleural fluid",
    r"\bhyperexpanded\b": "hyperinflated",
    r"\bhyperinflated\b": "overinflated",
    r"\blow lung volumes\b": "hypoinflation",
    r"\bdegenerative changes\b": "spondylotic changes",
    r"\bopacit(?=y|ies)": "densit",
    r"\bscarring\b": "scar",
    r"\bbibasilar\b": "bilateral basal",
    r"\b(left|right) (?:lung )?base\b": r"\1 lower lung",
    r"\bright upper lobe\b": "RUL",
    r"\bleft lower lobe\b": "LLL",
    r"\bmild\b": "slight",
    r"\bmildly\b": "slightly",
    r"\bstable\b": "unchanged",
    r"\bunchanged\b": "stable",
    r"\bconsistent with\b": "compatible with",
    r"\bmay represent\b": "could reflect",
    r"\blikely\b": "probably",
    r"\btortuous\b": "unfolded",
    r"\bwithin normal limits\b": "unremarkable",
    r"\bunremarkable\b": "normal",
    r"\b(?:seen|noted|identified)\b": "demonstrated",
    r"^there is no (?!evidence)": "No evidence of ",
    r"^there (is|are) ((?!no\b)[\w -]+)\.$": r"\2 \1 present.",
    r"\b(\d)\.(\d) cm\b": r"\1\2 mm",
}

_DENIES = re.compile(
    r"(?i)\b(?:no|not|without|negative|free of|clear|resol\w+|removed|removal|normal|if|history)\b"
)
_HEDGES = re.compile(
    r"(?i)\b(?:may|might|could|possib\w+|probab\w+|likely|question\w*|suggest\w*|suspic\w+|versus"
    r"|or|favor\w*|concern\w*|differential|borderline|suspect\w*|exclude\w*|consider\w*|recommend\w*)\b|/"
)
_COMPARES = re.compile(
    r"(?i)\b(?:stable|unchanged|new|again|persist\w*|interval|prior|previous\w*|improv\w+|wors\w+"
    r"|(?:in|de)creas\w+|since|compar\w+|change|redemonstrat\w+|remain\w*|residual|similar)\b"
)


def sections_of(*texts: str) -> Sections:
    pieces = (re.split(r"(?<=\.)\s+", text) for text in texts)
    return [[each for each in own if re.search("[A-Za-z]", each)] for own in pieces]


def as_text(sections: Sections) -> str:
    headed = zip(("FINDINGS", "IMPRESSION"), sections, strict=True)
    return "\n".join(f"{heading}: {' '.join(own)}" for heading, own in headed if own)


def reworded(sections: Sections, random: Random) -> Sections:
    """Put synonyms in, recast some sentences, and turn the findings' order about."""

    def reword(sentence: str) -> str:
        fitting = [each for each in SYNONYMS.items() if re.search(f"(?i){each[0]}", sentence)]
        for pattern, words in fitting:
            sentence = re.sub(f"(?i){pattern}", words, sentence)
        return sentence[0].upper() + sentence[1:]

    findings, impression = ([reword(each) for each in own] for own in sections)
    refers_back = any(re.match(r"(?i)(?:this|these|it|they|may|findings)\b", s) for s in findings)
    return [findings if refers_back else random.sample(findings, len(findings)), impression]


def _asserting(sections: Sections, words: str) -> list[str]:
    named = (each for own in sections for each in own if re.search(f"(?i){words}", each))
    return [each for each in named if not _DENIES.search(each)]


def is_still_stated(before: Sections, after: Sections) -> bool:
    """Say whether a finding's words outlast its omission, as in "Cardiomegaly without edema"."""
    kept = [each for own in after for each in own]
    cut = " ".join(each for own in before for each in own if each not in kept)
    asserted = " ".join(_DENIES.split(each)[0] for each in kept)
    return any(re.search(f"(?i){w}", cut) and re.search(f"(?i){w}", asserted) for w in FINDINGS)


def _of_one_finding(change: Callable[[str, str], str | None], *, plain: bool = False) -> Edit:
    """Return an edit of every sentence that asserts one finding, given each and that finding.

    With `plain`, those sentences must have no hedge, and name no other finding.
    """

    def edit(sections: Sections, random: Random) -> Sections | None:
        for finding in random.sample(FINDINGS, len(FINDINGS)):
            own = _asserting(sections, finding)
            others = "|".join(each for each in FINDINGS if each != finding)
            if plain and any(re.search(f"(?i){others}", s) or _HEDGES.search(s) for s in own):
                continue
            changed = {each: change(each, finding) for each in own}
            if None not in changed.values() and any(new != old for old, new in changed.items()):
                return [[new for s in part if (new := changed.get(s, s))] for part in sections]
        return None

    return edit


def _swapping(swaps: Mapping[str, str], then: str = "") -> Callable[[str, str], str | None]:
    pattern = re.compile(rf"(?i)\b(?:{'|'.join(swaps)})\b{then}")

    def swap(sentence: str, finding: str) -> str | None:
        if len({each.lower() for each in pattern.findall(sentence)}) > 1:
            return None  # "left and right" would say the same afterwards
        return pattern.sub(lambda found: swaps[found[0].lower()], sentence)

    return swap


def _resized(sentence: str, finding: str) -> str | None:
    swaps = {"mild": "severe", "small": "large", "minimal": "extensive", "large": "small"}
    tripled = re.sub(r"\d+(?:\.\d+)?(?= ?[cm]m\b)", lambda n: f"{3 * float(n[0]):g}", sentence)
    if "catheter" in finding or finding == "clips":
        return None
    return _swapping(swaps, rf"(?= (?:[\w-]+ ){{0,4}}\w*{finding})")(tripled, finding)


def _opened_with(word: str) -> Callable[[str, str], str | None]:
    """Return a change that puts a word before a sentence's finding, if no verb comes first."""

    def change(sentence: str, finding: str) -> str | None:
        opening = r"(?i)(there (?:is|are) (?:an? )?|an? |)"
        opening += rf"(?=(?:(?!is |are |the )[\w-]+ ){{0,5}}\w*{finding})"
        found = re.match(opening, sentence)
        if not found or _COMPARES.search(sentence):
            return None
        rest = sentence[found.end() :]
        changed = f"{found[1]}{word} {rest[0].lower()}{rest[1:]}"
        return changed[0].upper() + changed[1:]

    return change


def _invent_a_finding(sections: Sections, random: Random) -> Sections | None:
    fitting = [new for words, new in INVENTED.items() if not _asserting(sections, words)]
    return [[*sections[0], random.choice(fitting)], sections[1]]


def _invent_a_comparison(sections: Sections, random: Random) -> Sections | None:
    if any(_COMPARES.search(each) for own in sections for each in own):
        return None
    word = random.choice(("new", "stable", "worsening", "improving", ""))
    if not word:
        return [[*sections[0], "No significant change since the prior study."], sections[1]]
    return _of_one_finding(_opened_with(word), plain=True)(sections, random)


def _omit_comparisons(sections: Sections, random: Random) -> Sections | None:
    adjective = re.compile(r"(?i)\b(?:stable|unchanged|new),? (?=\w)(?!from|in\b|since|and)")
    left = [[s if _DENIES.search(s) else adjective.sub("", s) for s in own] for own in sections]
    if left == sections or any(_COMPARES.search(each) for own in left for each in own):
        return None
    return [[each[0].upper() + each[1:] for each in own] for own in left]


PLANTS: Mapping[ErrorKind, Edit] = {
    ErrorKind.MISSED: _of_one_finding(lambda sentence, finding: "", plain=True),
    ErrorKind.FALSE_FINDING: _invent_a_finding,
    ErrorKind.WRONG_SIDE: _of_one_finding(_swapping({"left": "right", "right": "left"})),
    ErrorKind.WRONG_PLACE: _of_one_finding(
        _swapping(
            {"upper": "lower", "lower": "upper", "base": "apex", "apical": "basal"}
            | {"basilar": "apical", "thoracic": "lumbar", "svc": "right ventricle"},
            r"(?! aort| svc| thoracic)",
        )
    ),
    ErrorKind.WRONG_SEVERITY: _of_one_finding(_resized),
    ErrorKind.WRONG_CERTAINTY: _of_one_finding(_opened_with("possible"), plain=True),
    ErrorKind.INVENTED_COMPARISON: _invent_a_comparison,
    ErrorKind.OMITTED_COMPARISON: _omit_comparisons,
}
