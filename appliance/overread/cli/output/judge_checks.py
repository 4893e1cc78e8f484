"""Prints a judge's agreement with labelled replies, alone or beside a second judge's."""

from collections.abc import Callable, Mapping, Sequence

from overread.cli.output import fields, paragraph, print_line, table
from overread.judge.validation.agreement import Scores
from overread.judge.validation.comparison import FEWEST_GROUPS, KappaDifference
from overread.judge.validation.findings import DetectionScores
from overread.services.models.error_checks import CountDisagreement, ErrorsCheck
from overread.services.models.judge_checks import JudgeCheck, SideBySide

_NONE = "-"
_SIDES = {"judge": "First", "against": "Second"}

_FIGURES: Mapping[str, Callable[[JudgeCheck], str]] = {
    "Rows": lambda check: f"{check.n} judged, {check.failures} failed",
    "Settled by rules": lambda check: _count(check.settled_by_rules),
    "Accuracy": lambda check: _rate(check.accuracy),
    "Kappa": lambda check: _estimate(check.kappa, check.kappa_interval),
    "Sensitivity": lambda check: _rate(check.sensitivity),
    "Specificity": lambda check: _rate(check.specificity),
    "Precision": lambda check: _rate(check.findings.precision if check.findings else None),
    "Recall": lambda check: _rate(check.findings.recall if check.findings else None),
    "Micro F1": lambda check: (
        _estimate(check.findings.f1, check.findings.f1_interval) if check.findings else _NONE
    ),
    "Kappa between raters": lambda check: _rate(check.raters_kappa),
    "Seconds an item": lambda check: _seconds(check.seconds_each),
}
_ALWAYS_SHOWN = ("Accuracy", "Kappa")
_OF_FINDINGS = ("Precision", "Recall", "Micro F1")
_SLICE_HEADINGS = ("n", "Failed", "Accuracy", "Kappa (95%)", "Sens.", "Spec.", "Seconds")
_FINDING_HEADINGS = ("n", "Failed", "Present", "Precision", "Recall", "F1")


def show_check(check: JudgeCheck, *, disagreements: bool) -> None:
    """Print one judge's figures."""
    fields([("Judge", _name(check)), *((name, cell) for name, cell in _figures([check]))])
    _show_parts({"": check})
    if disagreements and check.disagreements:
        print_line()
        rows = ((row.id, row.label, row.judge) for row in check.disagreements)
        table(["Row", "Label", "Judge"], rows)


def show_side_by_side(both: SideBySide, *, disagreements: bool) -> None:
    """Print two judges' figures, and end with which is better."""
    compared, checks = both.comparison, {"First": both, "Second": both.against}
    fields((f"{side} judge", _name(check)) for side, check in checks.items())
    figures = _figures(list(checks.values()))
    if both.failures or both.against.failures:
        kappas = map(_rate, (compared.judge_kappa, compared.against_kappa))
        figures.append(["Kappa, with failures as wrong", *kappas])
    print_line()
    table(["", *checks], figures)
    _show_parts(checks)
    if disagreements and compared.disagreements:
        print_line()
        rows = (
            (row.id, row.label, row.judge or "(failed)", row.against or "(failed)")
            for row in compared.disagreements
        )
        table(["Row", "Label", *checks], rows)
    if compared.slices:
        print_line()
        differences = (
            (_slice(part.by), part.n, _estimate(part.difference, part.interval, ""), _better(part))
            for part in compared.slices
        )
        table(["Rows of", "n", "Kappa, first minus second (95%)", "Better"], differences)
    print_line()
    fields([("Kappa, first minus second", _estimate(compared.difference, compared.interval))])
    paragraph(_conclusion(both))


def show_errors_check(check: ErrorsCheck) -> None:
    """Print a judge's agreement with people's counts of errors, and what it found."""
    site = f"By {check.weights_by}, and model-written for the rest"
    fields(
        [
            ("Judge", _name(check)),
            ("Rows", f"{check.n} judged, {check.failures} failed"),
            *([("Rows with a text that says nothing", check.silent)] if check.silent else []),
            ("Kendall's tau-b", _estimate(check.tau, check.tau_interval)),
            ("Errors a draft", f"{_rate(check.mean_judge)}; labelled {_rate(check.mean_label)}"),
            ("Weights", site if check.weights_by else "Model-written"),
            ("Seconds an item", _seconds(check.seconds_each)),
        ]
    )
    for title, counts in (("Kind", check.by_kind), ("Weight", check.by_weight)):
        print_line()
        table([title, "Errors"], ((_in_words(name), n) for name, n in counts.items()))
    for row in check.disagreements or ():
        _show_errors(row)


def _show_errors(row: CountDisagreement) -> None:
    print_line()
    lines: list[tuple[str, object]] = [
        ("Row", f"{row.id}: {row.judge} found, {round(row.label, 2):g} labelled")
    ]
    for error in row.errors:
        what = ", ".join(filter(None, [_in_words(error.kind), error.finding, error.weight]))
        lines.append(("Error", what))
        for side, quotes in (("  Report", error.report), ("  Draft", error.draft)):
            lines.append((side, "\n".join(each.words for each in quotes) or _NONE))
    fields(lines)


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _figures(checks: Sequence[JudgeCheck]) -> list[list[str]]:
    """Return a row for each figure that some judge has, with a cell for each judge."""
    rows = []
    for name, show in _FIGURES.items():
        cells = [show(check) for check in checks]
        if name in _ALWAYS_SHOWN or set(cells) != {_NONE}:
            is_partial = name in _OF_FINDINGS and checks[0].task != "finding"
            rows.append([f"{name}, of findings" if is_partial else name, *cells])
    return rows


def _show_parts(checks: Mapping[str, JudgeCheck]) -> None:
    """Print the figures of each slice, and then of each finding, with a line for each judge."""
    slices = {
        side: {_slice(part.by): _slice_cells(part) for part in check.slices}
        for side, check in checks.items()
    }
    findings = {
        side: {part.finding: _finding_cells(part) for part in check.findings.by_finding}
        for side, check in checks.items()
        if check.findings
    }
    _show_by_judge("Rows of", _SLICE_HEADINGS, slices)
    _show_by_judge("Finding", _FINDING_HEADINGS, findings)


def _show_by_judge(
    title: str, headings: Sequence[str], cells: Mapping[str, Mapping[str, Sequence[object]]]
) -> None:
    if not (names := next(iter(cells.values()), None)):
        return
    print_line()
    if len(cells) == 1:
        table([title, *headings], ([name, *row] for name, row in names.items()))
    else:
        rows = ([name, side, *cells[side][name]] for name in names for side in cells)
        table([title, "Judge", *headings], rows, left=2)


def _slice_cells(part: Scores) -> list[object]:
    kappa = _estimate(part.kappa, part.kappa_interval, "")
    rates = map(_rate, (part.sensitivity, part.specificity))
    return [part.n, part.failures, _rate(part.accuracy), kappa, *rates, _seconds(part.seconds_each)]


def _finding_cells(part: DetectionScores) -> list[object]:
    rates = map(_rate, (part.precision, part.recall, part.f1))
    return [part.n, part.failures, part.positives, *rates]


def _conclusion(both: SideBySide) -> str:
    compared = both.comparison
    if compared.better:
        winner = both if compared.better == "judge" else both.against
        side = _SIDES[compared.better].lower()
        said = f"The {side} judge, {winner.judge.name}, agrees better with these labels."
    else:
        said = f"These rows cannot tell which judge is better: {_why_undecided(compared)}."
    if both.failures or both.against.failures:
        said += " Each row on which a judge failed counts against it as a wrong answer."
    if any("task" in part.by for part in compared.slices):
        said += " This pools different tasks, so choose by the tasks that your audit needs."
    return said


def _why_undecided(compared: KappaDifference) -> str:
    if not compared.differing_groups:
        return "the two never differ"
    if compared.difference is None:
        return "every row has the same label"
    if compared.differing_groups < FEWEST_GROUPS:
        return (
            f"the two differ in only {compared.differing_groups} of the groups of rows, and at "
            f"least {FEWEST_GROUPS} are needed"
        )
    if compared.interval is None:
        return "the two have the same kappa in every resample"
    return "the interval includes 0"


def _better(part: KappaDifference) -> str:
    return _SIDES[part.better] if part.better else "Cannot tell"


def _name(check: JudgeCheck | ErrorsCheck) -> str:
    return f"{check.judge.name} ({check.judge.runtime}, {check.judge.identity[:12]})"


def _slice(by: Mapping[str, str]) -> str:
    return " ".join(*by.items())


def _estimate(value: float | None, interval: Sequence[float] | None, level: str = "95%: ") -> str:
    within = f" ({level}{interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    return _rate(value) + within


def _rate(value: float | None) -> str:
    return _NONE if value is None else f"{value:.2f}"


def _count(value: int | None) -> str:
    return _NONE if value is None else str(value)


def _seconds(value: float | None) -> str:
    return "<0.01" if value is not None and value < 0.005 else _rate(value)
