"""The judge's agreement in words, the same on the command line and in the terminal UI."""

from collections.abc import Mapping
from typing import Any


def agreement_lines(task: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each figure of one task that has been graded, under its name."""
    names = ("agreement", "kappa", "sensitivity", "specificity")
    lines = [(name.capitalize(), _interval(task, name)) for name in names]
    if both := task["between_reviewers"]:
        between = f"{_interval(both, 'agreement')} of {both['n']}"
        lines.append(("Two reviewers", f"{between}; kappa {_interval(both, 'kappa')}"))
    return lines


def _interval(found: Mapping[str, Any], name: str) -> str:
    figure, form = found[name], ".2f" if name == "kappa" else ".0%"
    if figure["value"] is None:
        return "undefined"
    return f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})"
