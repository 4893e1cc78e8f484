"""Formats the judge's agreement, the same on the command line and in the terminal UI."""

from overread.analysis.review.agreement import Bounds, TaskAgreement


def agreement_lines(task: TaskAgreement) -> list[tuple[str, str]]:
    """Return each figure of one task that has been graded, under its name."""
    lines = [
        ("Agreement", _interval(task.agreement)),
        ("Kappa", _interval(task.kappa, ".2f")),
        ("Sensitivity", _interval(task.sensitivity)),
        ("Specificity", _interval(task.specificity)),
    ]
    if both := task.between_reviewers:
        between = f"{_interval(both.agreement)} of {both.n}"
        lines.append(("Two reviewers", f"{between}; kappa {_interval(both.kappa, '.2f')}"))
    return lines


def _interval(figure: Bounds, form: str = ".0%") -> str:
    if figure.value is None:
        return "undefined"
    return f"{figure.value:{form}} ({figure.low:{form}} to {figure.high:{form}})"
