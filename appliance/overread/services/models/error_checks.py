"""Checks a judge's errors in drafted reports against people's counts."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import fmean
from time import perf_counter

from overread.core.choices import JudgeChoice
from overread.core.draft_errors import ERRORS, DraftError, ErrorKind, Weight
from overread.core.progress import Progress, unwatched
from overread.core.records import Record
from overread.judge.validation import error_counts
from overread.services.folders import Folders
from overread.services.models.judge_checks import JudgeName
from overread.services.models.judges import choose_judge
from overread.services.models.weights_file import error_weights


class WeighedError(DraftError):
    weight: Weight


class CountDisagreement(Record):
    """A row whose label does not round to the judge's count."""

    id: str
    label: float
    judge: int
    errors: list[WeighedError]


class ErrorsCheck(Record):
    """A judge's agreement on `n` drafts. Its `failures` are counted, and left out of the figures.

    Attributes:
        silent: The rows whose draft or report states and denies nothing.
        weights_by: Who wrote the site's weights. None means that all are model-written.
        disagreements: None unless they were asked for, since they quote the reports.
    """

    task: str = ERRORS
    judge: JudgeName
    n: int
    failures: int
    silent: int
    tau: float | None
    tau_interval: list[float] | None
    mean_label: float | None
    mean_judge: float | None
    by_kind: dict[ErrorKind, int]
    by_weight: dict[Weight, int]
    weights_by: str | None
    seconds_each: float
    disagreements: list[CountDisagreement] | None


def check_errors(
    folders: Folders,
    path: Path,
    choice: JudgeChoice,
    progress: Progress = unwatched,
    *,
    disagreements: bool = False,
) -> ErrorsCheck:
    """Measure the chosen judge against a file of drafts whose errors people have counted."""
    rows, weights = error_counts.read_drafts(path), error_weights(folders)
    judge = choose_judge(folders, choice, progress=progress)
    with closing(judge.load()) as model:
        began = perf_counter()
        given = error_counts.rulings(rows, model, progress)
        seconds = perf_counter() - began
    judged = [(row, found) for row, found in zip(rows, given, strict=True) if found]
    errors = [
        [WeighedError(**dict(each), weight=weights.of(each)) for each in found.errors]
        for _, found in judged
    ]
    labels, counts = [row.errors for row, _ in judged], list(map(len, errors))
    tally = Counter(key for own in errors for each in own for key in (each.kind, each.weight))
    differing = [
        CountDisagreement(id=row.id, label=row.errors, judge=len(own), errors=own)
        for (row, _), own in zip(judged, errors, strict=True)
        if abs(row.errors - len(own)) > 0.5
    ]
    return ErrorsCheck(
        judge=JudgeName.of(judge.info),
        n=len(judged),
        failures=len(rows) - len(judged),
        silent=sum(found.draft_is_silent or found.report_is_silent for _, found in judged),
        tau=error_counts.tau_of(labels, counts),
        tau_interval=error_counts.tau_interval(labels, counts, [row.group for row, _ in judged]),
        mean_label=fmean(labels) if judged else None,
        mean_judge=fmean(counts) if judged else None,
        by_kind={kind: tally[kind] for kind in ErrorKind},
        by_weight={weight: tally[weight] for weight in Weight},
        weights_by=weights.site,
        seconds_each=seconds / len(rows),
        disagreements=differing if disagreements else None,
    )
