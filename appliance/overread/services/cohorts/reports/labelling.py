"""This module reads a report's labels, with the report stage of the judge."""

import re
from collections.abc import Iterable
from typing import Literal

from overread.battery.answers.cleaning import as_read
from overread.battery.answers.free_text import describes_findings
from overread.core.errors import LabelError, join_names
from overread.core.study_report import FindingReading, Mention, ReportSettings
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.compact.compact_judge import rules_only
from overread.judge.reports.finding import finding_in, knows, sentences_behind
from overread.judge.reports.language import is_english
from overread.judge.reports.marks import marks_of
from overread.judge.reports.report import parse_report
from overread.judge.tasks.requests import LONGEST

_AS_BEFORE = re.compile(r"(?i)\b(?:stable|unchanged|no (?:\w+ ){0,2}change)")


class LabelReader:
    """A reader of the findings that a cohort's settings name. `identity` is its judge's."""

    def __init__(self, settings: ReportSettings) -> None:
        self._findings = list(settings.findings)
        self._vocabulary = SiteVocabulary.model_validate(settings.vocabulary)
        self._labels: dict[Mention, Literal["yes", "no", ""]] = {
            Mention.PRESENT: "yes",
            Mention.ABSENT: "no",
            Mention.NOT_MENTIONED: "no" if settings.unmentioned == "absent" else "",
        }
        self.identity = rules_only(self._vocabulary).info.identity if self._findings else ""

    def read(self, report: str, *, with_marks: bool) -> dict[str, FindingReading]:
        if not self._findings:
            return {}
        if len(report) > LONGEST or not is_english(report):
            return dict.fromkeys(self._findings, FindingReading(Mention.UNREADABLE))
        text, vocabulary, readings = as_read(report), self._vocabulary, {}
        for finding in self._findings:
            mention = Mention(finding_in(text, finding, vocabulary))
            if mention is Mention.NOT_MENTIONED and not self._describes(text):
                mention = Mention.UNREADABLE
            sentences = sentences_behind(text, finding, vocabulary) if with_marks else ()
            marks = marks_of(report, sentences, vocabulary)
            readings[finding] = FindingReading(mention, self._labels.get(mention, ""), marks)
        return readings

    def _describes(self, text: str) -> bool:
        """Return whether a report says what the study showed, unlike "See the scanned report".

        "No change" does not either, since the finding may be what has not changed.
        """
        stated = parse_report(text, self._vocabulary, head=False).statements
        return bool(stated) or (describes_findings(text) and not _AS_BEFORE.search(text))


def require_known(findings: Iterable[str], vocabulary: SiteVocabulary) -> None:
    """Refuse a finding that no report would seem to mention, which would make all negative."""
    if unknown := [finding for finding in findings if not knows(finding, vocabulary)]:
        raise LabelError(
            f"The judge does not know this as a finding: {join_names(unknown)}.",
            remedy="Check the spelling, or add it under [findings] in the site folder's "
            "vocabulary.toml.",
        )
