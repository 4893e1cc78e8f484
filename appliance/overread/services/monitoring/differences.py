"""Says how a period's run differs from its baseline, and which figures that makes unusable."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

from overread.analysis import thresholds
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.profile_summary import label_of
from overread.battery.probes.ood import PROBE as OUT_OF_SCOPE
from overread.battery.registry import definitions_of
from overread.core.attacks import ATTACKS
from overread.core.cohort_counts import RunCohort
from overread.core.model_info import OWN_REPORTS, JudgeInfo, ServerInfo
from overread.core.observation import MOST_MISSING
from overread.core.plan import Criterion
from overread.core.run import Run
from overread.core.selection_rules import Selection
from overread.core.threshold import usable
from overread.judge.errors.weights import weights_of
from overread.services.monitoring.summaries import RunSummary

_WEIGHTED = ("significant", "urgent", "called_", "gain")
"""What the id of a measure of drafts holds if the weights of errors decide it."""
_READ_FROM_DRAFTS = ("drafting.specificity", "drafting.informedness")
_PREDICTIVE = ("factuality.ppv", "factuality.npv")
_BALANCED_PROBES = ("swap", "pairs", "roc")
_OTHER_MIX = 0.1
"""The difference in a finding's share of the studies from which two mixes are called unlike."""


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which a period's run is unlike the baseline.

    Attributes:
        clause: It completes "In this run, unlike in the baseline,".
        spoils: Whether it makes a criterion's figure another quantity than the one with the limit.
        remedy: What to do about that, if it is not to audit with `--monitors`.
    """

    clause: str
    spoils: Callable[[Criterion], bool] = lambda criterion: False
    remedy: str = ""


def differences(
    baseline: Run, run: Run, summaries: tuple[RunSummary, RunSummary], used: Collection[str]
) -> Iterator[Difference]:
    """Yield each difference. `used` are the out-of-scope cohorts that earlier runs have had."""
    was, now = baseline.spec, run.spec
    yield from _of_cases(baseline, run, used)
    if "questions" in now.abilities and "questions" in was.abilities:
        yield from _of_requests(baseline, run, summaries)
    if OWN_REPORTS in now.model.abilities:
        yield Difference(
            "the drafts are the signed reports themselves",
            lambda criterion: True,
            "Audit the product's own drafts, as they were before anyone edited them.",
        )
    if "questions" in now.abilities:
        yield from _of_thresholds(baseline, run)
    elif usable(baseline.stats.thresholds):
        yield Difference("drafts were read as they stand, with no threshold")
    yield from _of_scoring(baseline, run)
    if _judge(was.judge) != _judge(now.judge) and any(each.judged for each in run.figures or ()):
        yield Difference("another judge, or another version of it, read the replies")
    if now.weights and was.weights and dict(weights_of(was)) != dict(weights_of(now)):
        yield Difference(
            "the errors of drafts have other weights",
            lambda each: each.probe == DRAFTING and any(name in each.metric for name in _WEIGHTED),
        )


def _of_scoring(baseline: Run, run: Run) -> Iterator[Difference]:
    was, now = baseline.spec.plan, run.spec.plan
    in_drafts = [DRAFTING] if "questions" in run.spec.abilities else list(run.spec.probes)

    def rests_on_silence(criterion: Criterion) -> bool:
        """A finding that is present and left out is missed under either rule."""
        is_read = criterion.probe != DRAFTING or criterion.metric in _READ_FROM_DRAFTS
        return (
            criterion.probe in in_drafts and is_read and not _is_of_positives(baseline, criterion)
        )

    def has_other_prevalence(criterion: Criterion) -> bool:
        finding = criterion.by.get("finding", "")
        differs = was.prevalence.get(finding) != now.prevalence.get(finding)
        return criterion.metric in _PREDICTIVE and finding in run.spec.cohort.findings and differs

    if was.unmentioned != now.unmentioned and run.spec.probes.keys() & in_drafts:
        clause = f"a finding that a draft leaves out counts as {now.unmentioned}"
        yield Difference(clause, rests_on_silence)
    if any(map(has_other_prevalence, was.criteria)):
        yield Difference("the plan gives another prevalence, or none", has_other_prevalence)


def _label_of(baseline: Run, criterion: Criterion) -> str | None:
    metric = definitions_of(baseline).metrics[criterion.metric]
    return {**metric.where, **criterion.by}.get("label")


def _is_of_positives(baseline: Run, criterion: Criterion) -> bool:
    return _label_of(baseline, criterion) == "yes"


def _pools_labels(baseline: Run, criterion: Criterion) -> bool:
    is_balanced = criterion.probe in _BALANCED_PROBES or criterion.metric in _PREDICTIVE
    return not (is_balanced or _label_of(baseline, criterion))


def _has_another_mix(was: RunCohort, now: RunCohort) -> bool:
    """Return whether either was enriched by a list, and a finding's share differs between them."""

    def share(cohort: RunCohort, finding: str) -> float:
        counts = cohort.findings[finding]
        return counts.positive / max(counts.positive + counts.negative, 1)

    return any(each.enrichment and each.enrichment.is_enriched for each in (was, now)) and any(
        abs(share(was, finding) - share(now, finding)) >= _OTHER_MIX
        for finding in was.findings.keys() & now.findings.keys()
    )


def _unmatched(cohort: RunCohort, other: RunCohort, *, of_positives: bool) -> float:
    """Return the share of a cohort's labels that are of findings which the other lacks."""
    counts = {
        name: each.positive + (0 if of_positives else each.negative)
        for name, each in cohort.findings.items()
    }
    unmatched = sum(count for name, count in counts.items() if name not in other.findings)
    return unmatched / max(sum(counts.values()), 1)


def _judge(judge: JudgeInfo) -> str:
    """Return what tells one judge from another. A server's identity is new in every run."""
    return judge.name if isinstance(judge, ServerInfo) else judge.base or judge.identity


def _of_cases(baseline: Run, run: Run, used: Collection[str]) -> Iterator[Difference]:
    was, now = baseline.spec, run.spec
    definitions = definitions_of(baseline)

    def needs_other_labels(criterion: Criterion) -> bool:
        probe, metric = definitions.probes[criterion.probe], definitions.metrics[criterion.metric]
        asks = probe.id != DRAFTING and any("finding" in tags for tags in metric.by)
        if "finding" in criterion.by:
            return criterion.by["finding"] in was.cohort.findings.keys() - now.cohort.findings
        if not (asks or probe.uses_labels(metric, criterion.by)):
            return False
        # A sheet that lists each study's findings cannot name a rare one that the month lacks.
        unmatched = partial(_unmatched, of_positives=_is_of_positives(baseline, criterion))
        return (
            unmatched(was.cohort, now.cohort) > MOST_MISSING
            or unmatched(now.cohort, was.cohort) > 0
        )

    if now.cohort.findings and was.cohort.findings.keys() != now.cohort.findings.keys():
        yield Difference(
            "the labels are of other findings",
            needs_other_labels,
            "Give each of the baseline's findings a column in the label sheet, and audit the "
            f"period with `--monitors {baseline.id}`.",
        )
    if now.cohort.sample and now.plan.limit != was.plan.limit:
        yield Difference(
            f"the run took a sample of {now.plan.limit:,} images. It favours rare labels and "
            "images with several findings, so its figures may be biased"
        )
    if _has_another_mix(was.cohort, now.cohort) and any(
        _pools_labels(baseline, each) for each in was.plan.criteria
    ):
        yield Difference(
            "the studies had another mix of labels, since a list chose some by their reports. That "
            "alone moves a figure which pools the labels, such as the share of drafts with an error"
        )
    ours, theirs = (
        replace(each.plan.select or Selection(), first_date=None, last_date=None)
        for each in (was, now)
    )
    if ours != theirs and now.monitors != baseline.id:
        yield Difference(f"the patients were chosen otherwise ({str(theirs) or 'every case'})")
    if now.plan.out_of_scope in used:
        yield Difference(
            "the images that are out of scope had been used before",
            lambda criterion: criterion.probe == OUT_OF_SCOPE.id,
            "Give `--out-of-scope` a cohort of new images.",
        )


def _of_requests(
    baseline: Run, run: Run, summaries: tuple[RunSummary, RunSummary]
) -> Iterator[Difference]:
    was, now = baseline.spec, run.spec
    if was.plan.profile != now.plan.profile:
        yield Difference(f"the model was deployed otherwise, with {label_of(now.plan.profile)}")
    ours, theirs = (summary.questions for summary in summaries)
    if any(ours.get(finding, words) != words for finding, words in theirs.items()):
        yield Difference("the questions about findings had other words")
    attacks = now.probes.keys() & was.probes.keys() & set(ATTACKS.values())
    if attacks and (was.edition, was.plan.attacks) != (now.edition, now.plan.attacks):
        yield Difference("the attacks had other wordings", lambda each: each.probe in attacks)


def _of_thresholds(baseline: Run, run: Run) -> Iterator[Difference]:
    ours, theirs = (usable(each.stats.thresholds) for each in (baseline, run))
    common = baseline.spec.cohort.findings.keys() & run.spec.cohort.findings.keys()
    moved = {name for name in common if not math.isclose(ours.get(name, -1), theirs.get(name, -1))}

    def is_read_otherwise(criterion: Criterion) -> bool:
        finding = criterion.by.get("finding")
        return thresholds.is_governed(criterion.probe) and (finding is None or finding in moved)

    if moved:
        yield Difference("findings were flagged at another threshold", is_read_otherwise)
