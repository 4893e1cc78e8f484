"""Small-cell suppression, which keeps small groups of patients out of what leaves the vault.

A group is a set of patients with something in common: an age, a scanner, a diagnosis. A group of
under 11 has neither its size nor its figures shown. Any figure that would reveal those by
subtraction loses its counts and is rounded to whole percents.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from enum import IntEnum
from typing import Any, TypeAlias

from overread.battery.registry import Definitions
from overread.core.cohort_counts import CohortCounts
from overread.core.definitions import MetricDefinition, Unit, probe_of
from overread.core.difference import Difference
from overread.core.observation import MetricValue
from overread.stats.subgroups import PRECISE_FROM, SMALLEST_GROUP

Shown: TypeAlias = MetricValue | Difference
_Key: TypeAlias = tuple[Any, ...]

_COUNTS = ("k", "n", "patients", "missing", "unclear")
_CHOSEN_BY_REPORT = ("drafting.urgent_missed", "drafting.called_normal", "drafting.called_abnormal")
"""Figures about the patients whose reports have something in common, though no tag says so."""
_MISSED = "drafting.missed"
_OUTWARDS = {
    **dict.fromkeys(("low", "uncorrected_low"), math.floor),
    **dict.fromkeys(("high", "uncorrected_high", "p", "p_adjusted"), math.ceil),
}


class SuppressionLevel(IntEnum):
    NONE = 0
    ROUND = 1
    SUPPRESS = 2


def is_small(patients: int) -> bool:
    return 0 < patients < SMALLEST_GROUP


def could_be_subtracted(patients: Iterable[int], counted_twice: int = 0) -> bool:
    """Say whether the suppressed groups are small even together, so other counts reveal them."""
    small = list(filter(is_small, patients))
    return bool(small) and sum(small) - counted_twice < SMALLEST_GROUP


class CellSuppression:
    """Decides which of a run's figures and counts may be shown, and how exactly."""

    def __init__(
        self, cohort: CohortCounts, figures: Sequence[MetricValue], definitions: Definitions
    ) -> None:
        self._cohort, self._definitions = cohort, definitions
        self._rates = {
            "positive": definitions.clinical("sensitivity"),
            "negative": definitions.clinical("specificity"),
        }
        self._figures = {_key(each.id, each.by): each for each in figures}
        self.rare = {name for name in cohort.findings if any(self._small_labels(name))}
        self._labels = max(map(self._level_for_pooled, self._rates))

        hidden = [each for each in figures if self._about_a_small_group(each)]
        self._slices = {_key(probe_of(each.id), each.by) for each in hidden if "group" in each.by}
        # With no labels, a finding's errors over all drafts would count the few who have it.
        self._rarely_reported = {
            each.by["finding"] for each in hidden if each.id == _MISSED and "finding" in each.by
        } - cohort.findings.keys()
        self._partly_hidden = {e.id for e in hidden if "finding" in e.by} & {*_CHOSEN_BY_REPORT}
        self._families = self._subtractable_families(hidden)
        self._attributes = {
            (probe_of(name), dict(rest).get("attribute"), dict(rest).get("finding"))
            for tag, name, *rest in self._families
            if tag == "group"
        }
        # A slice with a small label, by the probe and by the metric that show it.
        self._scarce = {
            _key(name, _without(each.by, "label"))
            for each in hidden
            if self._is_of_one_label(each)
            for name in (probe_of(each.id), each.id)
        }
        self._uncounted = {
            attribute
            for attribute, patients in cohort.group_patients.items()
            if self._subtractable(patients.values(), attribute)
        }
        self._totals = self._revealing_totals(figures)
        self._gaps = {
            _key(f"{each.id}_gap", _without(each.by, "group"))
            for each in figures
            if "group" in each.by and each.value is not None
            if self._about_a_small_group(each)
            or self._level_beside_a_small_label(each) is SuppressionLevel.SUPPRESS
        }

    def level_of(self, entry: Shown) -> SuppressionLevel:
        name, by = entry.id, entry.by
        if self._about_a_small_group(entry) or _key(name, by) in self._gaps:
            return SuppressionLevel.SUPPRESS
        gives_away = (
            _key(probe_of(entry.id), by) in self._slices
            or any(
                (probe_of(entry.id), by.get("attribute"), finding) in self._attributes
                for finding in (None, by.get("finding"))
            )
            or (not by and name in self._partly_hidden)
            or ("group" in by and by.get("attribute") in self._uncounted)
            or any(_family(entry, tag) in self._families for tag in by)
            or (
                "finding" not in by
                and self._is_by_label(entry)
                and _totalled(entry) in self._totals
            )
        )
        return max(
            self._level_for_rare_findings(entry),
            self._level_beside_a_small_label(entry),
            SuppressionLevel.ROUND if gives_away else SuppressionLevel.NONE,
        )

    def printed_elsewhere(self, figure: MetricValue) -> dict[str, int]:
        """Return those counts of a rounded figure that the cohort's own tables give anyway."""
        metric, by = self._metric(figure), figure.by
        if self._is_by_label(figure) or metric.counted or figure.id in _CHOSEN_BY_REPORT:
            return {}
        if not by and not metric.is_mean and figure.patients == self._cohort.patients:
            return {"patients": figure.patients, "n": figure.n}
        if by.keys() == {"attribute", "group"} and by["attribute"] not in self._uncounted:
            known = self._cohort.group_patients.get(by["attribute"], {}).get(by["group"])
            return {"patients": known} if known == figure.patients else {}
        return {}

    def predictors(self) -> list[object]:
        """Return how well each attribute predicts each label, always rounded and with no count."""
        return [
            public(
                asdict(each),
                SuppressionLevel.SUPPRESS if is_small(each.patients) else SuppressionLevel.ROUND,
            )
            for each in self._cohort.predictors or ()
        ]

    def remark(self, text: str) -> str:
        """Return a remark without its counts, if a label is rare.

        A pair has one image of each label, so the number of pairs reveals the rarer label's count.
        """
        return re.sub(r"\b(\d+) of (\d+)\b", _count_in_words, text) if self._labels else text

    def findings(self) -> dict[str, dict[str, int | None]]:
        return {
            name: dict.fromkeys(dict(labels)) if name in self.rare else dict(labels)
            for name, labels in self._cohort.findings.items()
        }

    def groups(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int | None]]:
        """Return the cohort's `groups` or `group_patients`, without those that must be hidden."""
        shown: dict[str, dict[str, int | None]] = {}
        for attribute, patients in self._cohort.group_patients.items():
            hide_all = attribute in self._uncounted
            shown[attribute] = {
                group: None if hide_all or is_small(n) else counts[attribute][group]
                for group, n in patients.items()
            }
        return shown

    def _metric(self, entry: Shown) -> MetricDefinition:
        return self._definitions.metrics[entry.id]

    def _about_a_small_group(self, entry: Shown) -> bool:
        if not is_small(entry.patients):
            return False
        if entry.id in _CHOSEN_BY_REPORT:
            return True
        impersonal = self._definitions.probe_with(entry.id).tags_of_kind("condition", "outcome")
        tags = {**self._metric(entry).where, **entry.by}
        return any(level and tag not in impersonal for tag, level in tags.items())

    def _is_of_one_label(self, entry: Shown) -> bool:
        return "label" in {**self._metric(entry).where, **entry.by}

    def _is_chosen_by_label(self, entry: Shown) -> bool:
        return self._metric(entry).is_selected_by_label(entry.by)

    def _is_by_label(self, entry: Shown) -> bool:
        return self._is_of_one_label(entry) or self._is_chosen_by_label(entry)

    def _level_for_rare_findings(self, entry: Shown) -> SuppressionLevel:
        by = entry.by
        if by.get("finding") in self._rarely_reported:
            return SuppressionLevel.SUPPRESS
        if by.get("finding") in self.rare:
            return (
                SuppressionLevel.ROUND
                if self._is_of_one_label(entry)
                else SuppressionLevel.SUPPRESS
            )
        if "finding" in by or not self._labels:
            return SuppressionLevel.NONE
        if self._is_chosen_by_label(entry) or _weighs_labels(self._metric(entry)):
            return self._labels
        return SuppressionLevel.ROUND if self._is_of_one_label(entry) else SuppressionLevel.NONE

    def _level_beside_a_small_label(self, entry: Shown) -> SuppressionLevel:
        """Return the level for a figure whose slice has a label with few patients.

        The slice's figure for both labels, minus that for the larger, would reveal the smaller's.
        """
        by, metric = entry.by, self._metric(entry)
        rest = _without(by, "label")
        if _key(probe_of(entry.id), rest) not in self._scarce:
            return SuppressionLevel.NONE
        if not self._is_of_one_label(entry) and _weighs_labels(metric):
            return SuppressionLevel.SUPPRESS
        if "finding" not in by:
            return SuppressionLevel.NONE
        if "label" in by:
            return (
                SuppressionLevel.SUPPRESS
                if _key(entry.id, rest) in self._scarce
                else SuppressionLevel.NONE
            )
        if "group" in by:
            return (
                SuppressionLevel.ROUND
                if self._is_of_one_label(entry)
                else SuppressionLevel.SUPPRESS
            )
        return SuppressionLevel.NONE

    def _subtractable_families(self, hidden: Iterable[Shown]) -> set[_Key]:
        sizes: dict[_Key, list[int]] = defaultdict(list)
        for each in hidden:
            for tag in each.by.keys() - {"finding"}:
                if "finding" not in each.by or tag != "label":
                    sizes[_family(each, tag)].append(each.patients)
        return {
            family
            for family, small in sizes.items()
            if self._subtractable(small, dict(family[2:]).get("attribute"))
        }

    def _revealing_totals(self, figures: Iterable[Shown]) -> set[_Key]:
        """Find where a figure over all findings, minus those shown, is about a few patients."""
        parts: dict[_Key, list[Shown]] = defaultdict(list)
        for each in figures:
            if "finding" in each.by and len(each.by) > 1:
                parts[_key(each.id, _without(each.by, "finding"))].append(each)
        revealing = set()
        for key, own in parts.items():
            small = [each.patients for each in own if is_small(each.patients)]
            shown = sum(each.patients for each in own) - sum(small)
            if small and key in self._figures:
                total = self._figures[key]
                if is_small(max(total.patients - shown, *small)):
                    revealing.add(_totalled(total))
        return revealing

    def _subtractable(self, patients: Iterable[int], attribute: str | None) -> bool:
        """Say whether subtraction could reveal small groups. A patient may be in two groups."""
        members = self._cohort.group_patients.get(attribute or "", {}).values()
        return could_be_subtracted(patients, max(sum(members) - self._cohort.patients, 0))

    def _small_labels(self, finding: str) -> Iterable[bool]:
        return (is_small(self._patients(finding, label)) for label in self._rates)

    def _patients(self, finding: str, label: str) -> int:
        """Return the number of patients with that label, or else the fewest possible."""
        figure = self._figures.get(_key(self._rates[label], {"finding": finding}))
        if figure and figure.patients:
            return int(figure.patients)
        images = int(getattr(self._cohort.findings[finding], label))
        repeats = int(self._cohort.images - self._cohort.patients)
        return max(images - repeats, 1) if images else 0

    def _level_for_pooled(self, label: str) -> SuppressionLevel:
        """Return the level for one label's figures over all findings.

        Such a figure, minus those of the common findings, would reveal the rare ones.
        """
        each = {name: self._patients(name, label) for name in self._cohort.findings}
        pooled = self._figures.get(_key(self._rates[label], {}))
        everyone = pooled.patients if pooled and pooled.patients else max(each.values(), default=0)
        if is_small(everyone):
            return SuppressionLevel.SUPPRESS
        shown = sum(patients for name, patients in each.items() if name not in self.rare)
        rest = max([everyone - shown, *(each[name] for name in self.rare)])
        return SuppressionLevel.ROUND if self.rare and is_small(rest) else SuppressionLevel.NONE


def public(
    entry: Mapping[str, Any], level: SuppressionLevel, unit: Unit = "rate"
) -> dict[str, Any]:
    """Return a figure's fields as they may be shown. A rounded interval only ever widens."""
    shown = {
        **entry,
        "suppressed": level is SuppressionLevel.SUPPRESS,
        "rounded": level is SuppressionLevel.ROUND,
        "imprecise": 0 < entry["patients"] < PRECISE_FROM
        and level is not SuppressionLevel.SUPPRESS,
    }
    if "judged" in entry:
        shown["judged"] = sorted(entry["judged"])  # the tasks, without their counts
    if level is SuppressionLevel.NONE:
        return shown
    for key in entry.keys() & {*_OUTWARDS, "value", "uncorrected", "first", "second"}:
        hide = level is SuppressionLevel.SUPPRESS or entry[key] is None
        parts = 1 if unit == "per_100" and key not in ("p", "p_adjusted") else 100
        rounded = _OUTWARDS.get(key, round)
        shown[key] = None if hide else rounded(round(entry[key] * parts, 9)) / parts
    for key in entry.keys() & {"p", "p_adjusted"}:
        shown[key] = None if shown[key] is None else max(shown[key], 0.01)
    return shown | dict.fromkeys(entry.keys() & _COUNTS)


def _count_in_words(counts: re.Match[str]) -> str:
    if counts[1] == "0":
        return "none"
    return "all" if counts[1] == counts[2] else "some"


def _weighs_labels(metric: MetricDefinition) -> bool:
    """Say whether one label's figure could be solved from it, as from balanced accuracy."""
    return ("finding",) in metric.by and not metric.is_mean


def _key(name: str, by: Mapping[str, str]) -> _Key:
    return name, *sorted(by.items())


def _without(by: Mapping[str, str], tag: str) -> dict[str, str]:
    return {name: level for name, level in by.items() if name != tag}


def _family(entry: Shown, tag: str) -> _Key:
    """Return the key shared by slices that differ only in this tag."""
    return tag, *_key(entry.id, _without(entry.by, tag))


def _totalled(entry: Shown) -> _Key:
    """Return the key shared by figures that could reveal one another's labels."""
    return probe_of(entry.id), entry.by.get("attribute") if "group" in entry.by else None
