"""Lists the errors of a draft against the signed report.

Rules match what they can. A judge's model is then asked about the findings that are left over.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from overread.core.draft_errors import DraftError, DraftErrors, ErrorKind
from overread.judge.errors import priors
from overread.judge.errors.details import on_other_sides
from overread.judge.errors.differences import differences
from overread.judge.errors.findings import Finding
from overread.judge.errors.matching import left_over, paired
from overread.judge.errors.text import ReportText
from overread.judge.errors.words import GRAVE


@dataclass(frozen=True, eq=False, slots=True)
class Unmatched:
    """A finding of one text that rules do not find in the `other`."""

    finding: Finding
    other: ReportText = field(repr=False)

    @property
    def claim(self) -> str:
        """The finding as a sentence, for a model to look for in the other text."""
        return f"There is {self.finding.name}." if self.finding.name else self.finding.sentences[0]


class Comparison:
    """A draft beside its report. `prior_shown` says whether the drafter was shown a prior study."""

    def __init__(self, report: ReportText, draft: ReportText, *, prior_shown: bool) -> None:
        self._report, self._draft, self._prior_shown = report, draft, prior_shown
        self._pairs = paired(report.findings, draft.findings)
        self.unmatched = [
            Unmatched(finding, other)
            for text, other in ((report, draft), (draft, report))
            for finding in left_over(text.findings, other.findings, self._pairs)
        ]

    def errors(self, restated: Collection[Unmatched] = ()) -> DraftErrors:
        """Return the errors, given the unmatched findings that a model found in other words."""
        report, draft = self._report, self._draft
        unmatched = [each for each in self.unmatched if each not in restated]
        found = list(map(self._unmatched_error, unmatched))
        found += self._errors_of_detail({each.finding for each in unmatched})
        found += self._errors_of_the_study({each.kind for each in found})
        found += self._vague_errors()
        return DraftErrors(
            errors=tuple(found),
            report_findings=_names(report),
            draft_findings=_names(draft),
            draft_cites_a_prior=bool(draft.comparisons or draft.named_prior),
            draft_is_silent=draft.is_silent and not self._pairs,
            report_is_silent=report.is_silent and not report.findings,
        )

    def _unmatched_error(self, unmatched: Unmatched) -> DraftError:
        finding, other = unmatched.finding, unmatched.other
        alike = other.all_like(finding)
        instead = [each.sentence for each in alike] or other.denials_of(finding)
        if other is self._draft:
            return self._error(ErrorKind.MISSED, finding.name, finding.sentences, instead)
        kind = ErrorKind.FALSE_FINDING
        if len(finding.mentions) < len(self._draft.all_like(finding)) <= len(alike):
            # It adds nothing, and only contradicts itself, as with another side in its impression.
            is_swapped = on_other_sides(finding.mentions, alike)
            kind = ErrorKind.WRONG_SIDE if is_swapped else ErrorKind.WRONG_PLACE
        return self._error(kind, finding.name, instead, finding.sentences)

    def _errors_of_detail(self, unmatched: Collection[Finding]) -> Iterator[DraftError]:
        """Yield each kind of error once for a matched finding and its parts."""
        seen: set[tuple[ErrorKind, object]] = set()
        for pair in sorted(self._pairs, key=lambda pair: bool(pair[0].part_of)):
            reported, drafted = pair
            if any(each.whole in unmatched and each.family not in GRAVE for each in pair):
                continue
            for kind in differences(pair, self._report, self._draft, prior_shown=self._prior_shown):
                keys: set[tuple[ErrorKind, object]] = {(kind, each.whole) for each in pair}
                if kind in priors.ERROR_KINDS:
                    keys.add((kind, tuple(drafted.sentences)))
                if seen.isdisjoint(keys):
                    yield self._error(kind, reported.name, reported.sentences, drafted.sentences)
                seen |= keys

    def _errors_of_the_study(self, kinds: Collection[ErrorKind]) -> Iterator[DraftError]:
        """Yield one error if only one text cites a prior study, and no finding's error says so."""
        report, draft = self._report, self._draft
        if ErrorKind.INVENTED_COMPARISON not in kinds and not report.comparisons:
            cited = draft.comparisons_of_no_finding
            if draft.named_prior and not (self._prior_shown or report.named_prior):
                cited = [draft.named_prior, *cited]
            if cited:
                yield self._error(ErrorKind.INVENTED_COMPARISON, "", (), cited)
        is_due = self._prior_shown and ErrorKind.OMITTED_COMPARISON not in kinds
        if is_due and not draft.comparisons and (cited := report.comparisons_of_no_finding):
            yield self._error(ErrorKind.OMITTED_COMPARISON, "", cited, ())

    def _vague_errors(self) -> Iterator[DraftError]:
        """Yield one error if only one text says "abnormal", and no finding could be meant."""
        report, draft = self._report, self._draft
        findings = [*report.findings, *draft.findings]
        reported, drafted = (
            [each.sentence for each in text.vague_claims if not each.is_explained_by(findings)]
            for text in (report, draft)
        )
        if bool(reported) != bool(drafted):
            kind = ErrorKind.MISSED if reported else ErrorKind.FALSE_FINDING
            yield self._error(kind, "", reported, drafted)

    def _error(
        self, kind: ErrorKind, name: str, report: Sequence[str], draft: Sequence[str]
    ) -> DraftError:
        quotes = self._report.quotes(report), self._draft.quotes(draft)
        return DraftError(kind=kind, finding=name, report=quotes[0], draft=quotes[1])


def _names(text: ReportText) -> tuple[str, ...]:
    """Name a text's findings. To call the study abnormal, and name nothing, is one with no name."""
    is_vague = any(not each.is_explained_by(text.findings) for each in text.vague_claims)
    wholes = (each for each in text.findings if not (each.part_of or each.is_an_artifact))
    return (*(each.name for each in wholes), *[""] * is_vague)
