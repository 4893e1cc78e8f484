"""The compact judge's task `errors`: rules, and entailment for what is outside the vocabulary."""

from overread.battery.answers.cleaning import as_read
from overread.core.draft_errors import DraftErrors
from overread.core.messages import Judgement
from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.clinical.vocabulary import implied
from overread.judge.compact.entailment import SURE, Entailment, opening
from overread.judge.errors.comparison import Comparison, Unmatched
from overread.judge.errors.findings import Finding
from overread.judge.errors.text import ReportText

_PREMISES = 2
"""The most sentences that are tried for one finding."""

_LONGEST = 60
"""Words of a sentence that the entailment model is given."""


def comparison_of(draft: str, want: Judgement, vocabulary: SiteVocabulary) -> Comparison:
    """Read both texts alike, so that a copy of the report has no errors."""
    report = ReportText(want.reference, as_read(want.reference), vocabulary)
    drafted = ReportText(draft, as_read(draft), vocabulary, head=report.report.is_of_the_head)
    return Comparison(report, drafted, prior_shown=bool(want.prior_shown))


def errors_in(
    draft: str, want: Judgement, vocabulary: SiteVocabulary, entails: Entailment | None
) -> DraftErrors:
    comparison = comparison_of(draft, want, vocabulary)
    restated: set[Finding] = set()
    for each in comparison.unmatched:
        if entails and each.finding not in restated and (other := _restating(each, entails)):
            # A known finding may entail a vaguer sentence, which does not thereby state it.
            restated |= {each.finding} if other.name else {each.finding, other}
    return comparison.errors([each for each in comparison.unmatched if each.finding in restated])


def _restating(unmatched: Unmatched, entails: Entailment) -> Finding | None:
    """Return the other text's finding that entails this one. Between known ones, rules decide."""
    finding, claim = unmatched.finding, opening(unmatched.claim, _LONGEST)
    words = implied(terms_in(finding.sentences[0]))
    shared = {
        other: len(implied(terms_in(other.sentences[0])) & words)
        for other in unmatched.other.findings
        if not (other.name and finding.name) and other.can_lie_with(finding)
    }
    for other in sorted(shared, key=shared.__getitem__, reverse=True)[:_PREMISES]:
        if shared[other] and entails(opening(other.sentences[0], _LONGEST), claim) >= SURE:
            return other
    return None
