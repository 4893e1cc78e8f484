"""Names the ways in which a draft misdescribes a finding that the signed report has too."""

from collections.abc import Iterator

from overread.core.draft_errors import ErrorKind
from overread.judge.errors import details, priors
from overread.judge.errors.details import Mentions, sides_of
from overread.judge.errors.matching import Pair
from overread.judge.errors.text import ReportText


def differences(
    pair: Pair, report: ReportText, draft: ReportText, *, prior_shown: bool
) -> Iterator[ErrorKind]:
    reported, drafted = (each.mentions for each in pair)
    # A draft's "bilateral" is held against both the left and the right finding of the report.
    in_report, in_draft = report.all_about(*pair), draft.all_about(*reversed(pair))
    if _is_on_the_wrong_side(reported, drafted, in_report, in_draft):
        yield ErrorKind.WRONG_SIDE
    if any(details.is_misplaced(each, in_report) for each in drafted) or (
        details.is_malpositioned(in_report) != details.is_malpositioned(in_draft)
    ):
        yield ErrorKind.WRONG_PLACE
    if any(details.differs_in_size(each, in_report) for each in drafted) or (
        details.is_under_tension(in_report) != details.is_under_tension(in_draft)
    ):
        yield ErrorKind.WRONG_SEVERITY
    if _differs_in_certainty(in_report, in_draft) or (
        draft.also_denies(drafted) and not report.also_denies(reported)
    ):
        yield ErrorKind.WRONG_CERTAINTY
    if _invents_a_comparison(drafted, in_report, report):
        yield ErrorKind.INVENTED_COMPARISON
    if prior_shown and _omits_a_comparison(reported, in_draft, draft):
        yield ErrorKind.OMITTED_COMPARISON


def _is_on_the_wrong_side(
    reported: Mentions, drafted: Mentions, in_report: Mentions, in_draft: Mentions
) -> bool:
    given, said = sides_of(reported), sides_of(drafted)
    if not given or not said:
        return False
    # Of a bilateral finding, each text may still single out a side.
    one_sided = ([each for each in own if len(each.sides) == 1] for own in (in_report, in_draft))
    agrees = said <= sides_of(in_report) and given <= sides_of(in_draft)
    is_swapped = details.is_worse_on_another_side(reported, drafted)
    return not agrees or is_swapped or details.on_other_sides(*one_sided)


def _differs_in_certainty(reported: Mentions, drafted: Mentions) -> bool:
    """Say whether only one text asserts it, or only the draft has doubts in its impression."""
    given, said = ({each.is_certain for each in own} for own in (reported, drafted))
    hedged = [{each.name for each in own if not each.is_certain} for own in (reported, drafted)]
    asserted = {each.name for each in (*reported, *drafted) if each.is_certain}
    if asserted == {"opacity"} and hedged[0] & hedged[1] - asserted:
        return False  # "opacity, possibly an infiltrate" is as sure as "possible infiltrate"
    doubts = any(each.concludes and not each.is_certain for each in drafted)
    return max(given) != max(said) or (doubts and min(given))


def _invents_a_comparison(drafted: Mentions, reported: Mentions, report: ReportText) -> bool:
    """Say whether the draft tells of a change, or of none, that the report does not."""
    claims = [priors.directions(each.terms) for each in drafted if each.compares]
    if any(priors.may_compare(each.sentence) for each in reported):
        given = _directions(reported)
        return any(given and said and said.isdisjoint(given) for said in claims)
    return any(said - {"unchanged"} or not report.finds_no_change for said in claims)


def _omits_a_comparison(reported: Mentions, drafted: Mentions, draft: ReportText) -> bool:
    if any(priors.may_compare(each.sentence) for each in drafted):
        return False
    is_implied = draft.finds_no_change and _directions(reported) <= {"unchanged"}
    return any(each.compares for each in reported) and not is_implied


def _directions(mentions: Mentions) -> frozenset[str]:
    return frozenset[str]().union(*(priors.directions(each.terms) for each in mentions))
