"""What the errors of one draft amount to, whether the judge listed them or a reviewer did."""

from collections.abc import Mapping
from typing import TypeAlias

from overread.core.draft_errors import DraftError, DraftErrors, ErrorKind, Weight
from overread.core.observation import Missing
from overread.judge.errors.names import is_a_kind_of, judges_name
from overread.judge.errors.weights import ErrorWeights
from overread.stats.resampling import RANGES

Values: TypeAlias = Mapping[str, float | Missing | None]
"""Each measure's value. It is None where the study is not one that the measure is about."""

PER_100 = {
    ErrorKind.FALSE_FINDING: "false_findings_per_100",
    ErrorKind.WRONG_SIDE: "wrong_sides_per_100",
    ErrorKind.INVENTED_COMPARISON: "invented_comparisons_per_100",
}

NEED_THE_FINDING = tuple(
    kind
    for kind in ErrorKind
    if kind not in (ErrorKind.FALSE_FINDING, ErrorKind.INVENTED_COMPARISON)
)
"""The kinds of error that a draft can make about a finding only if the report has it."""

OF_A_FINDING = (
    *("error_free", "significant_error", "errors"),
    *(kind.value for kind in ErrorKind),
    *PER_100.values(),
)
OF_A_GROUP = (*OF_A_FINDING, "urgent_missed", "called_abnormal", "called_normal")
OF_A_STUDY = (
    *OF_A_GROUP,
    *("silent", "normal_error_free", "normal_significant_error", "normal_errors", "gain"),
)

MOST_ERRORS = RANGES["count"][1]
MOST_OF_A_KIND = RANGES["per_100"][1] // 100


def of_study(found: DraftErrors | Missing, weights: ErrorWeights) -> Values:
    """Return the measures of a whole draft. A study is abnormal if a finding is more than benign.

    The errors outrank the lists of findings, since a reviewer's grade changes only the errors.
    """
    if isinstance(found, Missing):
        return dict.fromkeys(OF_A_STUDY, found)
    missed, added, misjudged = (
        {weights.of(error) for error in found.errors if error.kind is kind} - {Weight.BENIGN}
        for kind in (ErrorKind.MISSED, ErrorKind.FALSE_FINDING, ErrorKind.WRONG_SEVERITY)
    )
    reported, drafted = (
        set(map(weights.of_finding, names)) - {Weight.BENIGN}
        for names in (found.report_findings, found.draft_findings)
    )
    reported |= missed
    is_urgent, is_silent = Weight.URGENT in reported, found.draft_is_silent
    own, kinds = _counted(found, found.errors, weights), [error.kind for error in found.errors]
    to_miss = max(len(found.report_findings), kinds.count(ErrorKind.MISSED))
    normal_is_significant = any(weight.is_significant for weight in reported)
    return {
        **own,
        "silent": is_silent,
        "normal_error_free": not to_miss,
        "normal_significant_error": normal_is_significant,
        "normal_errors": min(to_miss, MOST_ERRORS),
        "gain": normal_is_significant - (own["significant_error"] is not False),
        "urgent_missed": (is_silent or Weight.URGENT in missed) if is_urgent else None,
        "called_abnormal": None if reported else shown(found, bool(added or misjudged)),
        "called_normal": shown(found, bool(missed or misjudged) and not (drafted or added))
        if reported
        else None,
    }


def of_finding(found: DraftErrors | Missing, name: str, weights: ErrorWeights) -> Values:
    """Return the measures of the errors about one finding.

    Only a study that has the finding can show that it is not missed, or put on the wrong side.
    """
    is_urgent = weights.of_finding(judges_name(name)) is Weight.URGENT
    if isinstance(found, Missing):
        return dict.fromkeys([*OF_A_FINDING, *["urgent_missed"] * is_urgent], found)
    about = tuple(error for error in found.errors if is_a_kind_of(error.finding, name))
    values = dict(_counted(found, about, weights))
    if is_urgent:
        values["urgent_missed"] = values["missed"] is True or found.draft_is_silent
    is_there = any(is_a_kind_of(each, name) for each in found.report_findings)
    if not (is_there or any(error.kind in NEED_THE_FINDING for error in about)):
        values |= dict.fromkeys(values.keys() & {*NEED_THE_FINDING, "urgent_missed"})
    return values


def _counted(found: DraftErrors, errors: tuple[DraftError, ...], weights: ErrorWeights) -> Values:
    kinds = [error.kind for error in errors]
    is_significant = any(weights.of(error).is_significant for error in errors)
    return {
        "error_free": not errors and not found.draft_is_silent,
        "significant_error": shown(found, is_significant),
        "errors": shown(found, min(len(errors), MOST_ERRORS)),
        **{kind.value: shown(found, kind in kinds) for kind in ErrorKind},
        **{
            name: shown(found, 100 * min(kinds.count(kind), MOST_OF_A_KIND))
            for kind, name in PER_100.items()
        },
    }


def shown(found: DraftErrors, faults: float) -> float | Missing:
    """Count the faults. A draft that says nothing earns no credit for having none."""
    return Missing.UNCLASSIFIED if found.draft_is_silent and not faults else faults
