"""Finds where in a report's own text a sentence lies, which the report stage may have reworded."""

import re
from collections.abc import Iterable

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.reports.markup import without_the_word_removed

_WORD = re.compile(r"[^\W_]+")
_PIECE = re.compile(r"\S.*?(?:[.!?](?=\s)|(?<!:)$|\Z)", re.MULTILINE | re.DOTALL)


def marks_of(
    text: str, sentences: Iterable[str], vocabulary: SiteVocabulary
) -> tuple[tuple[int, int], ...]:
    """Return where each sentence starts and ends, in order. Marks that overlap become one."""
    text = without_the_word_removed(text)
    found = (_verbatim(text, each) or _likest(text, each, vocabulary) for each in sentences)
    marks: list[tuple[int, int]] = []
    for start, end in sorted(filter(None, found)):
        if marks and start < marks[-1][1]:
            marks[-1] = marks[-1][0], max(end, marks[-1][1])
        else:
            marks.append((start, end))
    return tuple(marks)


def _verbatim(text: str, sentence: str) -> tuple[int, int] | None:
    """Return the last place with the sentence's words, since the history comes first."""
    words = r"[\W_]+".join(map(re.escape, _WORD.findall(sentence)))
    places = list(re.finditer(rf"(?i)\[?(?<!\w){words}(?!\w)[\])]*\.?", text)) if words else []
    # "Effusion." is also the end of "No effusion."
    whole = [e for e in places if re.search(r"(?:^|[\n.:)-])\s*$", text[: e.start()][-9:])]
    return (whole or places)[-1].span() if places else None


def _likest(text: str, sentence: str, vocabulary: SiteVocabulary) -> tuple[int, int] | None:
    def words(written: str) -> set[str]:
        return {*_WORD.findall(written.lower()), *terms_in(vocabulary.marked(written))}

    sought = words(sentence)
    scores = [
        (len(shared) / len(sought | own), piece.span())
        for piece in _PIECE.finditer(text)
        if (shared := sought & (own := words(piece[0])))
    ]
    return max(scores)[1] if scores else None
