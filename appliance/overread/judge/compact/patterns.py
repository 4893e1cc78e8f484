"""The regular expressions of `phrases.toml`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from overread.judge.clinical.statements import sentences
from overread.judge.data_files import data

_PHRASES = data("phrases")
_CLAUSE_ENDS = re.compile(
    r"(?i);\s*|,? (?:but|however|though|although)\b,? |, (?:and )?instead,? "
    r"|\s-+\s|:\s+(?=\w+ \w+ )|, so (?=\w)"
)


def table(name: str) -> Mapping[str, Any]:
    found: Mapping[str, Any] = _PHRASES[name]
    return found


def any_of(task: str, name: str) -> re.Pattern[str]:
    return compiled(table(task)[name])


@cache
def compiled(listing: str) -> re.Pattern[str]:
    """One pattern for a list, which has one on each line and matches whole words."""
    return re.compile(rf"(?<!\w)(?:{_joined(listing)})(?!\w)", re.IGNORECASE)


def clauses(text: str) -> list[str]:
    return [clause for each in sentences(text) for clause in _CLAUSE_ENDS.split(each) if clause]


def _joined(listing: str) -> str:
    lines = re.sub(r"\n +", "", listing).split("\n")
    joined = "|".join(line for line in lines if line)
    joined = re.sub(r"<([a-z]+)>", lambda word: f"(?:{_joined(table('words')[word[1]])})", joined)
    joined = joined.replace(" .. ", r"(?: (?!(?:and|or|but|then|not|smoking)\b)[\w'-]+){0,3}? ")
    return joined.replace(" ~ ", r"(?:,? [\w'%.-]+){0,4}?,? ")
