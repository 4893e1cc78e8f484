"""Divides a text into the sentences that a reviewer can mark, each with the findings that it names.

A sentence names a finding whether it asserts or denies it, so the lines show nothing of a ruling.
"""

import re

from overread.core.review import Line
from overread.core.text import printable
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.errors.mentions import mentions_in
from overread.judge.reports.report import parse_report

_BREAK = re.compile(r"(?<=[.!?])(?<!\b\d\.)\s+(?=[^a-z])|(?<=[a-z]{4}\.)\s+|\s*\n\s*(?=[^a-z])")
_MOST_READ = 200
"""The sentences of one text in which findings are named. Any others are shown all the same."""


def lines_of(text: str, vocabulary: SiteVocabulary, *, head: bool) -> list[Line]:
    """Return all of a text's words, in order. With `head`, the study is of the head."""
    sentences = [" ".join(each.split()) for each in _BREAK.split(printable(text)) if each.strip()]
    return [
        Line(
            words=words, findings=_named(words, vocabulary, head=head) if place < _MOST_READ else ()
        )
        for place, words in enumerate(sentences)
    ]


def _named(words: str, vocabulary: SiteVocabulary, *, head: bool) -> tuple[str, ...]:
    report = parse_report(words, vocabulary, head=head)
    names = [each.name for each in mentions_in(report, vocabulary) if each.name]
    names = names or [each.finding for each in report.statements]
    return tuple(name for name in dict.fromkeys(names) if name != "abnormality")
