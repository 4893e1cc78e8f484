"""The word lists of `data/reports.toml`, and what a piece of text names."""

from overread.judge.clinical.scope import terms_of
from overread.judge.clinical.vocabulary import TermSet, phrases, singular, tokens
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
TERMS = {
    name: frozenset(map(singular, phrases(listing))) for name, listing in _WORDS["terms"].items()
}
NAMES = {name: frozenset(map(singular, terms.split())) for name, terms in _WORDS["names"].items()}


def terms_in(text: str) -> TermSet:
    return terms_of(tokens(text))


def answer_in(text: str) -> str | None:
    """Return "yes", "no" or "blank" if the text is no more than a template's answer."""
    return ANSWERS.get(text.lower().strip(" .,;!()[]"))
