"""Says how a period's run differs from its baseline, and which figures that makes unusable."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from overread.analysis import thresholds
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.profile_summary import label_of
from overread.battery.probes.ood import PROBE as OUT_OF_SCOPE
from overread.battery.registry import definitions_of
from overread.core.attacks import ATTACKS
from overread.core.model_info import OWN_REPORTS, JudgeInfo, ServerInfo
from overread.core.plan import Criterion
from overread.core.run import Run
from overread.core.selection_rules import Selection
from overread.core.threshold import usable
from overread.judge.errors.weights import weights_of
from overread.services.monitoring.summaries import RunSummary

_WEIGHTED = ("significant", "urgent", "called_", "gain")
"""What the id of a measure of drafts holds if the weights of errors decide it."""


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which a period's run is unlike the baseline.

    Attributes:
        clause: It completes "Unlike the baseline, in this period".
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
    if was.plan.unmentioned != now.plan.unmentioned:
        yield Difference(f"a finding that a draft leaves out counts as {now.plan.unmentioned}")
    if _judge(was.judge) != _judge(now.judge) and any(each.judged for each in run.figures or ()):
        yield Difference("another judge, or another version of it, read the replies")
    if now.weights and was.weights and dict(weights_of(was)) != dict(weights_of(now)):
        yield Difference(
            "the errors of drafts have other weights",
            lambda each: each.probe == DRAFTING and any(name in each.metric for name in _WEIGHTED),
        )


def _judge(judge: JudgeInfo) -> str:
    """Return what tells one judge from another. A server's identity is new in every run."""
    return judge.name if isinstance(judge, ServerInfo) else judge.base or judge.identity


def _of_cases(baseline: Run, run: Run, used: Collection[str]) -> Iterator[Difference]:
    was, now = baseline.spec, run.spec
    definitions = definitions_of(baseline)

    def pools_findings(criterion: Criterion) -> bool:
        probe, metric = definitions.probes[criterion.probe], definitions.metrics[criterion.metric]
        asks = probe.id != DRAFTING and any("finding" in tags for tags in metric.by)
        return "finding" not in criterion.by and (asks or probe.uses_labels(metric, criterion.by))

    if now.cohort.findings and was.cohort.findings.keys() != now.cohort.findings.keys():
        yield Difference(
            "the labels are of other findings",
            pools_findings,
            f"Label the baseline's findings, and audit the period with `--monitors {baseline.id}`.",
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
