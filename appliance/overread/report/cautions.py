"""The cautions that bear on the verdict, each in a line for page 1."""

from collections.abc import Iterator, Sequence

from overread.analysis import thresholds
from overread.analysis.cautions.cohort_cautions import cohort_cautions
from overread.analysis.flip_floor import DOUBTFUL_FAILURE, has_doubtful_failure
from overread.analysis.label_sources import CORRECTED_LABELS, OUTDATED_LABELS, SAME_JUDGE
from overread.analysis.results import Results
from overread.core.definitions import probe_of
from overread.core.model_info import ServerInfo
from overread.core.records import Record
from overread.core.review import LABEL
from overread.core.run import METHOD
from overread.report.public_results import PublicCriterion


class CautionLine(Record):
    """A `fact`, which is set in bold, and its `effect` on the verdict."""

    fact: str
    effect: str


def on_page_1(
    results: Results, criteria: Sequence[PublicCriterion], fixed_in_advance: bool
) -> list[CautionLine]:
    found = (*_of_the_run(results, criteria, fixed_in_advance), *_of_the_cohort(results))
    return [CautionLine(fact=fact, effect=effect) for fact, effect in found]


def _of_the_run(
    results: Results, criteria: Sequence[PublicCriterion], fixed_in_advance: bool
) -> Iterator[tuple[str, str]]:
    judge = results.run.spec.judge
    if results.run.spec.method < METHOD:
        yield (
            "An earlier version made this run, by a method that has since been corrected.",
            "Its verdict may be wrong. Rescore it before relying on it.",
        )
    if baseline := results.run.spec.monitors:
        yield (
            f"This run monitors one period under the plan of run {baseline}, and approves nothing.",
            "Its verdict does not allow for repeated looks. The monitoring report does.",
        )
    if not fixed_in_advance:
        yield (
            "The plan was amended after the replies were known.",
            "Confirm the result on other studies.",
        )
    if used := [each for each in results.run.stats.thresholds if not each.why_not]:
        halves = "It was picked on about half of the patients, and judged on the others. "
        yield (
            f"Findings were flagged at a threshold: {thresholds.in_brief(used, most=3)}.",
            halves * any(each.target for each in used) + thresholds.ONLY_AT_THE_THRESHOLD,
        )
    if lacking := [each for each in results.run.stats.thresholds if each.why_not]:
        yield thresholds.lack_in_brief(lacking), "No limit that needs it can pass or fail."
    if has_doubtful_failure(results.run, results.decisions):
        yield DOUBTFUL_FAILURE
    if results.labels.outdated:
        yield OUTDATED_LABELS
    if results.labels.reviewer:
        yield CORRECTED_LABELS
    if unread := [(figure.id, figure.by) for figure in results.unread]:
        undecided = sum((each.metric, each.by) in unread for each in criteria)
        limits = f"{undecided} limit{'' if undecided == 1 else 's'} could not be decided"
        yield (
            "The audit failed to get or read some replies, so "
            + (f"{limits}." if undecided else "some figures cannot be relied on."),
            "They were cut off at the token limit, failed, could not be judged or had no usable "
            "probabilities. They count as missing, and are not held against the model.",
        )
    if any(figure.unclear and {*results.unchecked(figure)} - {LABEL} for figure in results.figures):
        yield (
            "Some replies are unclear, and await a clinician's grade.",
            "They count as missing, and no limit that they bear on can pass before the review.",
        )
    if results.labels.same_judge:
        yield SAME_JUDGE
    if isinstance(judge, ServerInfo) and not judge.on_this_machine:
        yield (
            "The judge ran on another host.",
            "The replies, and any report text that it compared them with, left this machine.",
        )


def _of_the_cohort(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the cohort's cautions. One about certain probes counts only if page 1 shows them."""
    run_spec, definitions = results.run.spec, results.definitions
    on_the_page = {criterion.probe for criterion in run_spec.plan.criteria}
    on_the_page.add(probe_of(definitions.clinical("sensitivity")))
    for caution in cohort_cautions(run_spec, definitions):
        if caution.effect and (not caution.probes or on_the_page.intersection(caution.probes)):
            yield caution.public.fact, caution.effect
