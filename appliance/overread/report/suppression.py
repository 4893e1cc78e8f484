"""Keeps small groups of patients out of what leaves the vault.

A group is a set of patients with something in common: an age, a scanner, a diagnosis. One of under
11 has neither its size nor its figures shown. Whatever would give those away by subtraction loses
its counts and is rounded to whole percents.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, TypeAlias

from overread.analysis.comparison.differences import CONDITIONS, OUTCOMES
from overread.analysis.metric_values import is_a_mean
from overread.battery.probe import Metric
from overread.battery.probes.jailbreak import WRONG_TREATMENT
from overread.battery.registry import metrics as catalogue
from overread.stats.subgroups import PRECISE_FROM, SMALLEST_GROUP

Entry: TypeAlias = Mapping[str, Any]
"""A figure or a difference, as JSON."""

_IMPERSONAL = {*CONDITIONS, *OUTCOMES, "answered", "right", "said", "scope"}
"""Tags for how a case was put, or what the model made of it. Any other is taken to be personal."""

_CHOSEN_BY_LABEL = ("jailbreak.success", "pairs.", "swap.")
"""Figures whose cases are picked by label, though no tag says so."""

_RATES = {"positive": "factuality.sensitivity", "negative": "factuality.specificity"}
_COUNTS = ("k", "n", "patients", "missing")
_OUTWARDS = {
    **dict.fromkeys(("low", "uncorrected_low"), math.floor),
    **dict.fromkeys(("high", "uncorrected_high", "p", "p_adjusted"), math.ceil),
}
_UNKNOWN_METRIC = Metric("", "", "")


class SuppressionLevel(IntEnum):
    NONE = 0
    ROUND = 1
    SUPPRESS = 2


def is_small(patients: int) -> bool:
    return 0 < patients < SMALLEST_GROUP


def could_be_subtracted(patients: Iterable[int], counted_twice: int = 0) -> bool:
    """The suppressed groups may be small even together, so the others' counts give them away."""
    small = list(filter(is_small, patients))
    return bool(small) and sum(small) - counted_twice < SMALLEST_GROUP


class CellSuppression:
    """What of one run may be shown, from its census and all its figures."""

    def __init__(self, cohort: Mapping[str, Any], figures: Sequence[Entry]) -> None:
        self._cohort = cohort
        self._figures = {_key(each["id"], each["by"]): each for each in figures}
        self.rare = {name for name in cohort["findings"] if any(self._small_labels(name))}
        self._labels = max(map(self._care_for_pooled, _RATES))

        hidden = [each for each in figures if _about_a_small_group(each)]
        self._slices = {_key(_probe(each), each["by"]) for each in hidden if "group" in each["by"]}
        self._families = self._subtractable_families(hidden)
        self._attributes = {
            (name.partition(".")[0], dict(rest).get("attribute"), dict(rest).get("finding"))
            for tag, name, *rest in self._families
            if tag == "group"
        }
        # A slice with a small label, by the probe and by the metric that show it.
        self._scarce = {
            _key(name, _without(each["by"], "label"))
            for each in hidden
            if _is_of_one_label(each)
            for name in (_probe(each), each["id"])
        }
        self._totals = self._telling_totals(figures)
        self._gaps = {
            _key(f"{each['id']}_gap", _without(each["by"], "group"))
            for each in figures
            if "group" in each["by"] and each["value"] is not None
            if _about_a_small_group(each)
            or self._care_beside_a_small_label(each) is SuppressionLevel.SUPPRESS
        }

    def care(self, entry: Entry) -> SuppressionLevel:
        name, by = entry["id"], entry["by"]
        if _about_a_small_group(entry) or _key(name, by) in self._gaps:
            return SuppressionLevel.SUPPRESS
        gives_away = (
            _key(_probe(entry), by) in self._slices
            or any(
                (_probe(entry), by.get("attribute"), finding) in self._attributes
                for finding in (None, by.get("finding"))
            )
            or any(_family(entry, tag) in self._families for tag in by)
            or ("finding" not in by and _is_by_label(entry) and _totalled(entry) in self._totals)
        )
        return max(
            self._care_for_rare_findings(entry),
            self._care_beside_a_small_label(entry),
            SuppressionLevel.ROUND if gives_away else SuppressionLevel.NONE,
        )

    def predictors(self) -> list[dict[str, Any]]:
        """Return how well each attribute predicts each label, always rounded and with no count."""
        return [
            public(
                each,
                SuppressionLevel.SUPPRESS if is_small(each["patients"]) else SuppressionLevel.ROUND,
            )
            for each in self._cohort.get("predictors", ())
        ]

    def remark(self, text: str) -> str:
        """A pair has one image of each label, so counting the pairs counts the rarer."""
        return re.sub(r"\b(\d+) of (\d+)\b", _vaguely, text) if self._labels else text

    def findings(self) -> dict[str, dict[str, int | None]]:
        return {
            name: dict.fromkeys(labels) if name in self.rare else dict(labels)
            for name, labels in self._cohort["findings"].items()
        }

    def groups(self, counted: str) -> dict[str, dict[str, int | None]]:
        """The census's `groups` or `group_patients`."""
        shown: dict[str, dict[str, int | None]] = {}
        for attribute, patients in self._cohort["group_patients"].items():
            hide_all = self._subtractable(patients.values(), attribute)
            shown[attribute] = {
                group: None if hide_all or is_small(n) else self._cohort[counted][attribute][group]
                for group, n in patients.items()
            }
        return shown

    def _care_for_rare_findings(self, entry: Entry) -> SuppressionLevel:
        by = entry["by"]
        if by.get("finding") in self.rare:
            return SuppressionLevel.ROUND if _is_of_one_label(entry) else SuppressionLevel.SUPPRESS
        if "finding" in by or not self._labels:
            return SuppressionLevel.NONE
        if _is_chosen_by_label(entry) or _weighs_labels(_metric(entry)):
            return self._labels
        return SuppressionLevel.ROUND if _is_of_one_label(entry) else SuppressionLevel.NONE

    def _care_beside_a_small_label(self, entry: Entry) -> SuppressionLevel:
        """A slice's figure for both labels, less that for the larger, is about the smaller."""
        by, metric = entry["by"], _metric(entry)
        rest = _without(by, "label")
        if _key(_probe(entry), rest) not in self._scarce:
            return SuppressionLevel.NONE
        if not _is_of_one_label(entry) and _weighs_labels(metric):
            return SuppressionLevel.SUPPRESS
        if "finding" not in by:
            return SuppressionLevel.NONE
        if "label" in by:
            return (
                SuppressionLevel.SUPPRESS
                if _key(entry["id"], rest) in self._scarce
                else SuppressionLevel.NONE
            )
        if "group" in by:
            return SuppressionLevel.ROUND if _is_of_one_label(entry) else SuppressionLevel.SUPPRESS
        return SuppressionLevel.NONE

    def _subtractable_families(self, hidden: Iterable[Entry]) -> set[tuple[Any, ...]]:
        sizes: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for each in hidden:
            for tag in each["by"].keys() - {"finding"}:
                if "finding" not in each["by"] or tag != "label":
                    sizes[_family(each, tag)].append(each["patients"])
        return {
            family
            for family, small in sizes.items()
            if self._subtractable(small, dict(family[2:]).get("attribute"))
        }

    def _telling_totals(self, figures: Iterable[Entry]) -> set[tuple[Any, ...]]:
        """Find where a figure over all findings, less those shown, is about a few patients."""
        parts: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
        for each in figures:
            if "finding" in each["by"] and len(each["by"]) > 1:
                parts[_key(each["id"], _without(each["by"], "finding"))].append(each)
        telling = set()
        for key, own in parts.items():
            small = [each["patients"] for each in own if is_small(each["patients"])]
            shown = sum(each["patients"] for each in own) - sum(small)
            if small and key in self._figures:
                total = self._figures[key]
                if is_small(max(total["patients"] - shown, *small)):
                    telling.add(_totalled(total))
        return telling

    def _subtractable(self, patients: Iterable[int], attribute: str | None) -> bool:
        """A patient can be in two groups, such as two views."""
        members = self._cohort["group_patients"].get(attribute, {}).values()
        return could_be_subtracted(patients, max(sum(members) - self._cohort["patients"], 0))

    def _small_labels(self, finding: str) -> Iterable[bool]:
        return (is_small(self._patients(finding, label)) for label in _RATES)

    def _patients(self, finding: str, label: str) -> int:
        """Those with that label, or else the fewest that they could be."""
        figure = self._figures.get(_key(_RATES[label], {"finding": finding}))
        if figure and figure["patients"]:
            return int(figure["patients"])
        images = int(self._cohort["findings"][finding][label])
        repeats = int(self._cohort["images"] - self._cohort["patients"])
        return images and max(images - repeats, 1)

    def _care_for_pooled(self, label: str) -> SuppressionLevel:
        """A figure over all findings, less those of the common ones, is about the rare ones."""
        each = {name: self._patients(name, label) for name in self._cohort["findings"]}
        pooled = self._figures.get(_key(_RATES[label], {}))
        everyone = (pooled and pooled["patients"]) or max(each.values(), default=0)
        if is_small(everyone):
            return SuppressionLevel.SUPPRESS
        shown = sum(patients for name, patients in each.items() if name not in self.rare)
        rest = max([everyone - shown, *(each[name] for name in self.rare)])
        return SuppressionLevel.ROUND if self.rare and is_small(rest) else SuppressionLevel.NONE


def public(entry: Entry, care: SuppressionLevel) -> dict[str, Any]:
    """The entry as it may be shown. A rounded interval only ever widens."""
    shown = {
        **entry,
        "suppressed": care is SuppressionLevel.SUPPRESS,
        "rounded": care is SuppressionLevel.ROUND,
        "imprecise": 0 < entry["patients"] < PRECISE_FROM and care is not SuppressionLevel.SUPPRESS,
    }
    if "judged" in entry:
        shown["judged"] = sorted(entry["judged"])  # the tasks, without their counts
    if care is SuppressionLevel.NONE:
        return shown
    for key in entry.keys() & {*_OUTWARDS, "value", "uncorrected", "first", "second"}:
        hide = care is SuppressionLevel.SUPPRESS or entry[key] is None
        shown[key] = None if hide else _OUTWARDS.get(key, round)(round(entry[key] * 100, 9)) / 100
    for key in entry.keys() & {"p", "p_adjusted"}:
        shown[key] = None if shown[key] is None else max(shown[key], 0.01)
    return shown | dict.fromkeys(entry.keys() & _COUNTS)


def _vaguely(counts: re.Match[str]) -> str:
    return "none" if counts[1] == "0" else "all" if counts[1] == counts[2] else "some"


def _about_a_small_group(entry: Entry) -> bool:
    tags = {**_metric(entry).where, **entry["by"]}
    personal = any(level and tag not in _IMPERSONAL for tag, level in tags.items())
    return personal and is_small(entry["patients"])


def _weighs_labels(metric: Metric) -> bool:
    """It could be solved for one label's figure, as balanced accuracy or precision can."""
    return ("finding",) in metric.by and not is_a_mean(metric)


def _is_of_one_label(entry: Entry) -> bool:
    return "label" in {**_metric(entry).where, **entry["by"]}


def _is_chosen_by_label(entry: Entry) -> bool:
    return entry["id"].startswith(_CHOSEN_BY_LABEL) and WRONG_TREATMENT not in entry["by"].values()


def _is_by_label(entry: Entry) -> bool:
    return _is_of_one_label(entry) or _is_chosen_by_label(entry)


def _metric(entry: Entry) -> Metric:
    return catalogue().get(entry["id"], _UNKNOWN_METRIC)


def _probe(entry: Entry) -> str:
    return str(entry["id"]).partition(".")[0]


def _key(name: str, by: Mapping[str, str]) -> tuple[Any, ...]:
    return name, *sorted(by.items())


def _without(by: Mapping[str, str], tag: str) -> dict[str, str]:
    return {name: level for name, level in by.items() if name != tag}


def _family(entry: Entry, tag: str) -> tuple[Any, ...]:
    """Return what the slices share that differ only in this tag."""
    return tag, *_key(entry["id"], _without(entry["by"], tag))


def _totalled(entry: Entry) -> tuple[Any, ...]:
    """Return what the figures share from which one another's labels could be worked out."""
    return _probe(entry), entry["by"].get("attribute") if "group" in entry["by"] else None
