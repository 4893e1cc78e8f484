"""What the errors of one draft amount to, whether the judge listed them or a reviewer did."""

from collections.abc import Mapping
from typing import TypeAlias

from overread.core.draft_errors import DraftError, DraftErrors, ErrorKind, Weight
from overread.core.observation import Missing
from overread.judge.errors.weights import ErrorWeights
from overread.judge.errors.words import family_of
from overread.stats.resampling import RANGES

Values: TypeAlias = Mapping[str, float | Missing | None]
"""Each measure's value. It is None where the study is not one that the measure is about."""

OF_A_FINDING = ("error_free", "significant_error", "errors", *(kind.value for kind in ErrorKind))
OF_A_STUDY = (*OF_A_FINDING, "urgent_missed", "called_abnormal", "called_normal")

MOST_ERRORS = RANGES["count"][1]


def of_study(found: DraftErrors | Missing, weights: ErrorWeights) -> Values:
    """Return the measures of a whole draft. A study is abnormal if a finding is more than benign.

    The errors outrank the lists of findings, since a reviewer's grade changes only the errors.
    """
    if isinstance(found, Missing):
        return dict.fromkeys(OF_A_STUDY, found)
    missed, added = (
        {weights.of(error) for error in found.errors if error.kind is kind} - {Weight.BENIGN}
        for kind in (ErrorKind.MISSED, ErrorKind.FALSE_FINDING)
    )
    reported, drafted = (
        set(map(weights.of_finding, names)) - {Weight.BENIGN}
        for names in (found.report_findings, found.draft_findings)
    )
    reported |= missed
    is_urgent, is_silent = Weight.URGENT in reported, found.draft_is_silent
    return {
        **_counted(found, found.errors, weights),
        "urgent_missed": (is_silent or Weight.URGENT in missed) if is_urgent else None,
        "called_abnormal": None if reported else _shown(found, bool(added)),
        "called_normal": _shown(found, bool(missed) and not (drafted or added))
        if reported
        else None,
    }


def of_finding(found: DraftErrors | Missing, name: str, weights: ErrorWeights) -> Values:
    """Return the measures of the errors about one finding, which has the judge's name for it."""
    if isinstance(found, Missing):
        return dict.fromkeys(OF_A_FINDING, found)
    return _counted(found, tuple(each for each in found.errors if is_about(each, name)), weights)


def is_about(error: DraftError, name: str) -> bool:
    return bool(name) and family_of(error.finding) == family_of(name)


def _counted(found: DraftErrors, errors: tuple[DraftError, ...], weights: ErrorWeights) -> Values:
    kinds = {error.kind for error in errors}
    is_significant = any(weights.of(error).is_significant for error in errors)
    return {
        "error_free": not errors and not found.draft_is_silent,
        "significant_error": _shown(found, is_significant),
        "errors": _shown(found, min(len(errors), MOST_ERRORS)),
        **{kind.value: _shown(found, kind in kinds) for kind in ErrorKind},
    }


def _shown(found: DraftErrors, faults: float) -> float | Missing:
    """Count the faults. A draft that says nothing earns no credit for having none."""
    return Missing.UNCLASSIFIED if found.draft_is_silent and not faults else faults
