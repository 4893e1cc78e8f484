"""One of the two texts that are compared: a draft, or the signed report."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from overread.core.draft_errors import Quote
from overread.judge.clinical.claims import core, status_of
from overread.judge.clinical.scope import Assertion
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.clinical.vocabulary import implied
from overread.judge.errors import priors
from overread.judge.errors.findings import Finding, findings_of
from overread.judge.errors.mentions import Mention, mentions_in
from overread.judge.errors.substance import states_or_denies
from overread.judge.errors.vague import VagueClaim, vague_claims
from overread.judge.reports.report import parse_report
from overread.judge.reports.sections import SectionKind
from overread.judge.reports.statements import Presence

MOST_MENTIONS = 120


class TooManyFindings(Exception):
    """A text is not cut short to fit, since its errors would be undercounted."""


class ReportText:
    """A text with its findings. `read` is the part of the text as `given` that counts."""

    def __init__(
        self, given: str, read: str, vocabulary: SiteVocabulary, *, head: bool = False
    ) -> None:
        self._given = given
        self.report = parse_report(read, vocabulary, head=head)
        mentions = list(mentions_in(self.report, vocabulary))
        if len(mentions) > MOST_MENTIONS:
            raise TooManyFindings(f"The judge compares at most {MOST_MENTIONS} findings of a text.")
        self.findings = findings_of(mentions)

    @property
    def is_silent(self) -> bool:
        return not states_or_denies(self.report) and not any(each.name for each in self.findings)

    @cached_property
    def vague_claims(self) -> list[VagueClaim]:
        return list(vague_claims(self.report, self.findings))

    @cached_property
    def comparisons(self) -> list[str]:
        """The sentences that compare this study with a prior one."""
        return list(filter(priors.compares, self.report.standing_sentences))

    @cached_property
    def named_prior(self) -> str:
        """What stands under the heading "Comparison", if it names a study."""
        text = self.report.text_of(SectionKind.COMPARISON).strip()
        return text if priors.names_a_prior(text) else ""

    @property
    def comparisons_of_no_finding(self) -> list[str]:
        """Those like "The mediastinum is stable"."""
        of_findings = {each for finding in self.findings for each in finding.sentences}
        return [each for each in self.comparisons if each not in of_findings]

    @cached_property
    def finds_no_change(self) -> bool:
        return any(map(priors.finds_no_change, self.report.standing_sentences))

    def all_like(self, finding: Finding) -> list[Mention]:
        """Return the mentions of that kind of finding, wherever they lie."""
        return [
            each for own in self.findings if own.is_the_same_as(finding) for each in own.mentions
        ]

    def all_about(self, own: Finding, counterpart: Finding) -> list[Mention]:
        """Return a finding's mentions, with those of its kind that its counterpart takes in."""
        alike = (e for e in self.findings if e.is_the_same_as(own) and e.can_lie_with(counterpart))
        return [each for finding in dict.fromkeys([own, *alike]) for each in finding.mentions]

    def also_denies(self, mentions: Sequence[Mention]) -> bool:
        """Say whether it flatly denies, in another sentence, all these mentions of its own."""
        denials = [each for each in self.report.statements if each.presence is Presence.ABSENT]
        return all(
            any(
                each.finding == own.name and each.terms <= implied(own.terms)
                for each in denials
                if each.sentence != own.sentence
            )
            for own in mentions
        )

    def denials_of(self, finding: Finding) -> list[str]:
        """Return the sentences that deny the other text's finding, by name if any do."""
        claim = core(finding.mentions[0].terms)
        denials = [
            each
            for each in self.report.statements
            if each.presence is Presence.ABSENT
            and finding.name
            and status_of(claim, [each.as_statement]) is Assertion.ABSENT
        ]
        by_name = [each for each in denials if each.finding != "abnormality"]
        return [each.sentence for each in by_name or denials]

    def quotes(self, sentences: Iterable[str]) -> tuple[Quote, ...]:
        return tuple(Quote(words=each, span=self._span(each)) for each in dict.fromkeys(sentences))

    def _span(self, sentence: str) -> tuple[int, int] | None:
        """Find a sentence in the text as given, whatever spaces and markup lie between its words.

        It must open a sentence or a line there, so that "Effusion." is not found in "No effusion."
        """
        words = r"[\W_]{1,20}".join(re.findall(r"[^\W_]+", sentence))
        found = re.search(rf"(?i)(?:^|[^\w\s] {{0,20}}|\n[ \t]{{0,20}})({words})\b", self._given)
        return found.span(1) if found and words else None
