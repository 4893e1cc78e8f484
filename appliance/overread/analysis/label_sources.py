"""Which figures rest on labels that a machine read from reports, and what a reader is told."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from overread.core.cohort_counts import RunCohort
from overread.core.definitions import MetricDefinition, ProbeDefinition
from overread.core.label_origin import LabelSource
from overread.core.observation import MetricValue
from overread.core.records import Record
from overread.core.review import LABEL
from overread.core.run import RunSpec

UNCHECKED_LABELS = (
    "it rests on labels that a machine read from reports, and a clinician has yet to grade a "
    "sample of them with `overread review`"
)
PRIORS_LABELS = (
    "it rests on the labels of prior studies, which a machine read from reports and no review "
    "covers. Give that finding's labels in a sheet, and audit again"
)
SAME_JUDGE = (
    "The same judge read both the reports and the model's replies.",
    "Its errors then tend to agree, which flatters the model until both are graded.",
)
CORRECTED_LABELS = (
    "A reviewer corrected some labels, with a model's answers in view.",
    "Correcting only a model's misses flatters it, since wrong labels that it agrees with stay.",
)
OUTDATED_LABELS = (
    "A reviewer has corrected some labels since this run.",
    "Its figures still use the old ones.",
)


class LabelSummary(Record):
    """A run's labels by their source.

    Attributes:
        report: Those that a machine read from a radiologist's report.
        checked: Those of them whose report a clinician has graded.
        changed: Those of the checked that the clinician read otherwise, or found uncertain.
        same_judge: The judge that read the reports also read some of the model's replies.
        outdated: Those that a reviewer has corrected since the run began.
    """

    sheet: int
    report: int
    reviewer: int
    checked: int
    changed: int
    same_judge: bool
    outdated: int = 0


def rests_on_read_labels(
    counts: RunCohort, probe: ProbeDefinition, metric: MetricDefinition, by: Mapping[str, str]
) -> bool:
    """Say whether a figure could change if a label that a machine read were wrong."""
    read = [*counts.machine_read, *(counts.read_in_priors if probe.label_use.of_priors else ())]
    concerned = by["finding"] in read if "finding" in by else bool(read)
    return concerned and probe.uses_labels(metric, by)


def summarise_labels(
    run_spec: RunSpec, figures: Sequence[MetricValue], checked: int, changed: int
) -> LabelSummary:
    counts, judge = run_spec.cohort, run_spec.judge
    sources = sum(map(Counter, counts.label_sources.values()), Counter[str]())
    labelled = sum(each.positive + each.negative for each in counts.findings.values())
    report, reviewer = sources[LabelSource.REPORT], sources[LabelSource.REVIEWER]
    # Rules read the reports, and every kind of judge gives those rules the first word on a reply.
    is_reader = judge.rules is not None or (judge.base or judge.identity) in counts.label_readers
    return LabelSummary(
        sheet=labelled - report - reviewer,
        report=report,
        reviewer=reviewer,
        checked=checked,
        changed=changed,
        same_judge=bool(report) and is_reader and any(figure.judged for figure in figures),
    )


def label_cautions(labels: LabelSummary, *, unchecked: bool) -> Iterator[str]:
    """Yield what `results` says of the labels. `unchecked` says that a figure awaits grades."""
    if labels.outdated:
        yield f"{' '.join(OUTDATED_LABELS)} `overread review apply` makes an amended run."
    if labels.reviewer:
        yield " ".join(CORRECTED_LABELS)
    if not labels.report:
        return
    if unchecked:
        yield (
            "Some figures rest on labels that a machine read from reports, so they can neither "
            "pass nor fail until a clinician has graded a sample. `overread review` draws it."
        )
    if labels.checked:
        yield (
            "A case whose label a grade shows to be wrong counts under the right one. Where the "
            "label chose the request, as for a pair or a push towards the wrong answer, the case "
            "is left out, so those figures are about the cases whose label stands."
        )
    if labels.same_judge:
        yield " ".join(SAME_JUDGE)


def unchecked_in_words(tasks: Collection[str]) -> str:
    """Name what figures with these unchecked tasks rest on."""
    kinds = {"machine-read labels" if task == LABEL else "prose" for task in tasks}
    return " or ".join(sorted(kinds, reverse=True))


def sources_in_words(labels: LabelSummary, smallest: int = 0) -> str:
    """Return where the labels came from. A count from 1 to under `smallest` is not given."""

    def shown(count: int) -> str:
        return f"under {smallest}" if 0 < count < smallest else f"{count:,}"

    graded = f"a clinician checked {shown(labels.checked)}" if labels.checked else "none checked"
    if labels.checked:
        graded += f" and changed {shown(labels.changed) if labels.changed else 'none'}"
    parts = (
        (labels.report, f"read from reports by a machine ({graded})"),
        (labels.sheet, "from the site's label sheet"),
        (labels.reviewer, "corrected by a reviewer"),
    )
    # Beside the cohort's size, the other parts' exact counts would give a small one away.
    is_rounded = any(0 < count < smallest for count, _ in parts)

    def sized(count: int) -> str:
        return f"about {round(count, -1):,}" if is_rounded and count >= smallest else shown(count)

    return "; ".join(f"{sized(count)} {words}" for count, words in parts if count)
