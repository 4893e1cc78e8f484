"""This module reads what the cells of a label sheet say about a finding."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache

from overread.core.cohort import finding_key
from overread.core.consensus import Label
from overread.core.errors import LabelError
from overread.ingest import limits
from overread.ingest.sheets.table import Where

MOST_LISTED = 500

_POSITIVE = (
    *("1", "yes", "y", "pos", "positive", "true", "present", "+", "\u2713", "\u2714"),
    *("ja", "oui", "si", "sí", "sì", "sim", "wahr", "vrai", "verdadero"),
)
_NEGATIVE = (
    *("0", "no", "n", "neg", "negative", "false", "absent"),
    *("nein", "nee", "non", "não", "falsch", "faux", "falso"),
)
_UNCERTAIN = (
    *("-1", "?", "??", "u", "uncertain", "unsure", "unclear", "equivocal", "indeterminate"),
    *("possible", "maybe"),
)
_NOT_RECORDED = (
    *("unknown", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing", "pending", "tbd"),
    *("unread", "unreadable", "nondiagnostic", "non-diagnostic"),
    *("#nv", "#n/d", "#n/b", "#n/v"),
    *("-", "--", ".", "\u2013", "\u2014"),
)
_WORDS: Mapping[str, Label] = {
    **dict.fromkeys(_POSITIVE, "yes"),
    **dict.fromkeys(_NEGATIVE, "no"),
    **dict.fromkeys(_NOT_RECORDED, ""),
}
_NOTHING = re.compile(
    r"no (acute |significant )?(findings?|abnormalit(y|ies))|normal|none|nil|neg(ative)?"
)
_OTHER = re.compile(r"others?( (lesion|disease|finding|abnormalit(y|ie))s?)?")
"""Such an entry names nothing to ask about, and leaves the rest of its row standing."""
_INCOMPLETE = re.compile(
    r"unchanged|no (interval )?change|stable|(suboptimal|limited|inadequate)( study| exam)?"
    r"|poor quality|see (the )?report|abnormal"
)
"""Beside such an entry, a finding that is not listed may still be there."""
_EXCLUDED = re.compile(r"excluded?|non-?diagnostic|unreadable|rejected")
_ERROR = re.compile(r"#[^\W\d][\w/ ]*[!?]|#[¡¿][\w/]+[!?]|#{3,}|Err:\d{3}|#N/?[ABDV]|#GETTING_DATA")
_DOUBT = re.compile(
    r"^(\?+ ?|(possible|possibly|probable|likely|suspected|questionable|uncertain|query|r/o) )"
    r"| ?\(?\?+\)?$| \(?(possible|probable|suspected|uncertain)\)?$"
)
_DENIAL = re.compile(r"^(no|without|negative for) ")
_PROSE = re.compile(r"\.( |$)|:|\b(and|or|with|is|are|not|but)\b")


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The meanings that the user has given to blank cells, uncertain labels and other words."""

    blank: Label = ""
    uncertain: Label = ""
    words: Mapping[str, Label] = field(default_factory=dict)

    def meanings(self) -> dict[str, Label]:
        """Return the label for each known cell, keyed as `word` spells it."""
        own = {word(written): label for written, label in self.words.items()}
        return {
            **_WORDS,
            **dict.fromkeys(_UNCERTAIN, self.uncertain),
            "": self.blank,
            **own,
        }


@lru_cache(maxsize=1024)
def word(cell: str) -> str:
    """Return a cell in one spelling: `1,0` becomes `1`, and `Yes.` becomes `yes`."""
    spelt = unicodedata.normalize("NFKC", cell).casefold()
    spelt = re.sub(r"^[\u2212\u2013](?=1)", "-", spelt)
    return re.sub(r"(?<=\d)[.,]0+(e\+0+)?$|(?<=\w\w)\.$", "", spelt)


def is_recorded(cell: str) -> bool:
    return word(cell) not in ("", "?", *_NOT_RECORDED)


def is_error(cell: str) -> bool:
    """Return whether a cell shows a spreadsheet's error, such as `#REF!` or `Err:502`."""
    return cell.startswith(("#", "Err:")) and bool(_ERROR.fullmatch(cell))


def says_nothing(cell: str) -> bool:
    """Return whether a list says in words that the study has no finding."""
    return any(_NOTHING.fullmatch(word(term)) for term in terms(cell))


def is_unsure(cell: str) -> bool:
    """Return whether a list has an entry such as `unchanged`, and so denies no finding."""
    return any(_INCOMPLETE.fullmatch(term) or _EXCLUDED.fullmatch(term) for term in terms(cell))


def listed(cell: str) -> list[str]:
    """Return the entries of a list that claim a finding."""
    others = (_NOTHING, _OTHER, _INCOMPLETE, _EXCLUDED)
    return [
        term
        for term in terms(cell)
        if is_recorded(term)
        and not _DENIAL.match(term)
        and not any(each.fullmatch(word(term)) for each in others)
    ]


def terms(cell: str) -> list[str]:
    """Return the entries of a cell that lists findings, as in `a|b` or `['a', 'b']`."""
    cell = re.sub(r"(?i) */ *not normal$", "", cell)  # RSNA's "No Lung Opacity / Not Normal"
    entries = (finding_key(entry.strip(" []{}'\"")) for entry in re.split(r"[|;,+&\n]", cell))
    return [entry for entry in entries if entry]


def is_list(cell: str) -> bool:
    """Return whether a cell lists names, rather than holding sentences or numbers."""
    return all(
        len(term.split()) <= 4 and not _PROSE.search(term) and re.search(r"[^\W\d]|\?", term)
        for term in terms(cell)
    )


def read_lists(
    cells: Mapping[Where, str], vocabulary: Vocabulary, synonyms: Callable[[str], object]
) -> dict[Where, dict[str, Label]]:
    """Return each row's labels.

    A finding that any row lists is negative in the other filled rows.
    """
    meanings = vocabulary.meanings()
    said: dict[str, tuple[dict[str, Label], Label]] = {}
    first: dict[str, Where] = {}
    for where, cell in cells.items():
        if cell not in said:
            said[cell] = _read_list(where, cell, meanings, vocabulary.uncertain)
            first |= {name: where for name in said[cell][0] if name not in first}
        if len(first) > MOST_LISTED:
            raise LabelError(
                f"The list of findings has over {MOST_LISTED} different entries.",
                remedy="If it is free text, say so: --column HEADING=report.",
            )
    _check_distinct(first, synonyms)
    full = {
        cell: {finding: named.get(finding, rest) for finding in sorted(first)}
        for cell, (named, rest) in said.items()
    }
    return {where: full[cell] for where, cell in cells.items()}


def _read_list(
    where: Where, cell: str, meanings: Mapping[str, Label], uncertain: Label
) -> tuple[dict[str, Label], Label]:
    """Return the labels of the findings that a cell names, and the label of all others."""
    entries = [term for term in terms(cell) if not _NOTHING.fullmatch(word(term))]
    is_normal = says_nothing(cell)
    whole = word(cell) if terms(cell) else ""
    if not is_normal and whole in meanings and whole not in _POSITIVE:
        return {}, "no" if meanings[whole] == "no" else ""
    if any(map(_EXCLUDED.fullmatch, entries)):
        return {}, ""

    named: dict[str, Label] = {}
    for term in entries:
        limits.require_short(term, limits.NAME_TEXT, f"A finding in row {where}")
        if _OTHER.fullmatch(term) or _INCOMPLETE.fullmatch(term):
            continue
        name, label = _DOUBT.sub("", term), uncertain
        if name == term:
            name, label = _DENIAL.sub("", term), "no" if _DENIAL.match(term) else "yes"
        is_name = is_list(term) and name not in meanings and not _DENIAL.match(name)
        if not is_name or named.setdefault(name, label) != label:
            raise LabelError(
                f"Row {where}: the list of findings holds something other than their names.",
                remedy="Write names alone, with | or ; between them, or leave the list out with "
                "--column HEADING=ignore.",
            )
    if is_normal and "yes" in named.values():
        raise LabelError(
            f"Row {where} lists a finding, and also says that there is none.",
            remedy="Remove one of the two.",
        )
    return named, "" if is_unsure(cell) and not is_normal else "no"


def _check_distinct(first: Mapping[str, Where], synonyms: Callable[[str], object]) -> None:
    """Refuse two spellings of one finding, as each would count as a negative of the other."""
    for name, where in first.items():
        for other in _alike(name, first.keys() - {name}, synonyms):
            earlier, later = sorted((where, first[other]))
            raise LabelError(
                f"Rows {earlier} and {later} may list one finding under two names.",
                remedy="Spell it one way throughout. Or give each finding a column of its own, "
                "and leave the list out with --column HEADING=ignore.",
            )


def _alike(name: str, others: Iterable[str], synonyms: Callable[[str], object]) -> list[str]:
    others = sorted(others)
    within = re.compile(rf"\b{re.escape(name)}\b")
    same = [other for other in others if within.search(other) or synonyms(other) == synonyms(name)]
    return same + get_close_matches(name, others, cutoff=0.87)
