"""Keeps small groups of patients out of what leaves the vault."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

SMALLEST_GROUP = 11
PRECISE_FROM = 30

_RATES, _COUNTS = ("value", "low", "high"), ("k", "n", "patients", "missing")


def is_small(patients: int) -> bool:
    return 0 < patients < SMALLEST_GROUP


def could_be_subtracted(patients: Sequence[int]) -> bool:
    """The suppressed groups are themselves small together, so the others' counts give them away."""
    return is_small(sum(filter(is_small, patients)))


def public_metrics(metrics: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Slices of under 11 patients lose their figures. A pooled figure is flagged, not hidden."""
    siblings: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for metric in metrics:
        if metric["by"]:
            siblings[metric["id"], *metric["by"]].append(metric["patients"])
    public = []
    for metric in metrics:
        entry = {**metric, "suppressed": False, "imprecise": metric["patients"] < PRECISE_FROM}
        if metric["by"] and is_small(metric["patients"]):
            entry |= {**dict.fromkeys(_RATES + _COUNTS), "suppressed": True}
        elif could_be_subtracted(siblings[metric["id"], *metric["by"]]):
            rounded = {key: metric[key] and round(metric[key], 2) for key in _RATES}
            entry |= {**dict.fromkeys(_COUNTS), **rounded}
        public.append(entry)
    return public


def public_cohort(cohort: Mapping[str, Any]) -> dict[str, Any]:
    groups = {}
    for attribute, patients in cohort["group_patients"].items():
        hide_all = could_be_subtracted(list(patients.values()))
        groups[attribute] = {
            group: None if hide_all or is_small(count) else cohort["groups"][attribute][group]
            for group, count in patients.items()
        }
    return {
        **{key: cohort[key] for key in ("name", "images", "patients", "out_of", "shortcuts")},
        "groups": groups,
    }
