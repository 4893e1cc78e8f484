"""Does a report have a finding?"""

import re

from overread.judge.compact.claims import status_of
from overread.judge.compact.scope import Assertion, terms_of
from overread.judge.compact.statements import statements
from overread.judge.compact.vocabulary import TermSet, tokens

_WORDS = {
    Assertion.PRESENT: "present",
    Assertion.POSSIBLE: "uncertain",
    Assertion.UNKNOWN: "uncertain",
    Assertion.ABSENT: "absent",
    None: "not_mentioned",
}
_HEADING = (
    r"(?:(?:clinical |relevant )?(?:indications?|history|information|details|question)"
    r"|reason for \w+|comparisons?|technique|recommendations?)"
)
# Why a study was asked for is not what it showed.
_PREAMBLE = re.compile(
    rf"(?is)\b{_HEADING} *:\s*.*?"
    r"(?=\n|\b(?:findings?|impression|conclusion|report) *:|\. (?!.*?:)|$)"
)


def finding_in(report: str, name: str) -> str:
    said = statements(_PREAMBLE.sub("\n", _unwrapped(report)))
    claim = _named(name)
    if claim == {"abnormal"} and re.match(r"(?i)\s*(?:no|normal)\b", name):  # "No Finding"
        opposite = {"present": "absent", "absent": "present"}
        word = _WORDS[status_of(claim, said)]
        return opposite.get(word, word)
    both = {"heart", "mediastinum"}  # an enlarged cardiomediastinum is either
    claims = [claim - {one} for one in both] if both <= claim else [claim]
    found = {status_of(each, said) for each in claims if each}
    return next((word for status, word in _WORDS.items() if status in found), "not_mentioned")


def _named(name: str) -> TermSet:
    """The terms of a finding's name, as it might head a column."""
    name = name.replace("_", " ")
    if re.fullmatch(r"(?i)\s*(?:no findings?|normal)\s*", name):
        return frozenset({"abnormal"})
    return terms_of(tokens(name))


def _unwrapped(report: str) -> str:
    """Reporting systems break lines in the middle of sentences."""
    return re.sub(r"(?<=[a-z,]) *\r?\n *(?=[a-z])(?![a-z ]{1,24}:)", " ", report)
