"""The word lists of `data/reports.toml`, and what a piece of text names."""

import re

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import NAMED, listed_terms, phrases, singular, tokens
from overread.judge.data_files import data

_WORDS = data("reports")


def _kind_of_each(table: str) -> dict[str, str]:
    return {
        phrase: kind
        for kind, listing in _WORDS[table].items()
        for phrase in phrases(listing)
        if phrase
    }


HEADINGS = _kind_of_each("headings")
LISTS = _kind_of_each("lists")
ANSWERS = _kind_of_each("answers")
LINKS = _kind_of_each("links")
TERMS = {name: listed_terms(listing) for name, listing in _WORDS["terms"].items()}
NAMES = {name: frozenset(map(singular, terms.split())) for name, terms in _WORDS["names"].items()}


def names_a_finding(text: str) -> bool:
    return bool(terms_in(text) & NAMED)


def has_a_cue(text: str) -> bool:
    return any(
        token.kind not in ("term", "filler", "article", "and", "or") for token in tokens(text)
    )


def kind_of_list(label: str) -> str | None:
    """Return what a usual label, such as "Excluded findings", makes of the items after it."""
    label = label.lower().strip("- ")
    return LISTS.get(label) or LISTS.get(re.sub(r" (?:findings?|conditions|diagnoses)$", "", label))


def answer_in(text: str) -> str | None:
    """Return "yes", "no" or "blank" if the text is no more than a template's answer."""
    return ANSWERS.get(text.lower().strip(" .,;!()[]"))
