"""What differs between two runs besides their models, and could move their figures by itself."""

from collections.abc import Iterator

from overread.analysis.comparison.compared_run import ComparedRun
from overread.analysis.comparison.drafts import weighed_differently
from overread.analysis.comparison.inputs import unlike_inputs
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.analysis.results import Results
from overread.core.cohort import Cohort
from overread.core.definitions import probe_of
from overread.core.errors import join_names
from overread.core.review import LABEL
from overread.core.run import METHOD


def unlike_runs(
    first: ComparedRun, second: ComparedRun, shared: int, among: str = "both"
) -> Iterator[str]:
    """Yield the warnings about two runs. `shared` counts the images that those `among` have."""
    cohorts = first.cohort, second.cohort
    yield from unlike_inputs((first.results.run, second.results.run), cohorts)
    yield from _warnings(first.results, second.results, shared, among)
    yield from _relabelled(*cohorts)


def _warnings(first: Results, second: Results, shared: int, among: str) -> Iterator[str]:
    ours, theirs = first.run.spec, second.run.spec
    for results in (first, second):
        run, images = results.run, results.run.spec.cohort.images
        if not results.complete and among == "both":
            yield f"Run {run.id} is incomplete: only what both runs have answered is compared."
        if run.spec.method < METHOD:
            yield (
                f"Run {run.id} read its replies by a method that has since been corrected. Score "
                f"it again with `overread audit --rescore {run.id}`."
            )
        if results.amended_after:
            yield f"The plan of run {run.id} was amended after its model's replies were known."
        if results.labels.outdated:
            yield f"Run {run.id} uses labels that a reviewer has corrected since."
        if shared < images:
            yield f"Run {run.id} has {images} images. Only the {shared} in {among} are compared."
    if first.labels.reviewer or second.labels.reviewer:
        yield " ".join(CORRECTED_LABELS)
    if ours.judge.identity != theirs.judge.identity:
        yield "The runs had different judges, so a judged figure may differ for that reason alone."
    if weighed_differently(first.run, second.run):
        yield "The runs gave errors in drafts different weights, which can move figures by itself."
    if changed := [n for n, v in ours.probes.items() if theirs.probes.get(n, v) != v]:
        yield f"These probes' prompts or readings changed between the runs: {join_names(changed)}."
    settings = ("seed", "closed_tokens", "open_tokens", "prevalence", "scope", "out_of_scope")
    if unlike := [
        name for name in settings if getattr(ours.plan, name) != getattr(theirs.plan, name)
    ]:
        yield f"The plans differ in {join_names(unlike)}, which can move figures by itself."
    figures = [
        (results, figure)
        for results in (first, second)
        for figure in results.figures
        if all(probe_of(figure.id) in run_spec.probes for run_spec in (ours, theirs))
    ]
    unchecked = {task for results, figure in figures for task in results.unchecked(figure)}
    if LABEL in unchecked:
        yield (
            "Some figures rest on labels that a machine read from reports, and decide nothing "
            "until a clinician has graded each run's sample of them."
        )
    if tasks := unchecked - {LABEL}:
        yield f"Some figures rest on prose that no clinician has graded, for: {join_names(tasks)}."


def _relabelled(first: Cohort, second: Cohort) -> Iterator[str]:
    was = {(item.image, item.finding or item.question, item.texts): item for item in first.items}
    both = [
        (was[key], item)
        for item in second.items
        if (key := (item.image, item.finding or item.question, item.texts)) in was
    ]
    if any(old.gold != new.gold for old, new in both):
        yield (
            "Some labels changed between the runs, and those questions are left out. Relabelling "
            "only what one model got wrong biases a comparison."
        )
    if any((old.question, old.paraphrases) != (new.question, new.paraphrases) for old, new in both):
        yield "The questions were worded differently in the two runs."
