"""Compares who the patients were, and how their images were made."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from overread.analysis.monitoring.drift.contrasts import (
    Comparison,
    Contrast,
    Share,
    along_a_scale,
    contrast,
    moved,
)
from overread.analysis.monitoring.drift.records import Shift
from overread.analysis.monitoring.drift.summary import DriftSummary, Group, key_of
from overread.analysis.overview.words import group_name, listed, spaced
from overread.core.cohort import UNKNOWN
from overread.stats.subgroups import SMALLEST_GROUP

_Groups: TypeAlias = Mapping[str, Group]

SCANNER = "scanner"
EQUIPMENT = (SCANNER, "software", "station")

_UNKNOWN = key_of(UNKNOWN)
_DECADES = {key_of(f"{age}-{age + 9}" if age < 90 else "90+"): age for age in range(0, 100, 10)}


def case_mix(baseline: DriftSummary, period: DriftSummary) -> Comparison:
    found = Comparison("case_mix", fewest=min(baseline.patients, period.patients))
    _compare(found, baseline.case_mix, period.case_mix)
    return found


def acquisition(baseline: DriftSummary, period: DriftSummary) -> Comparison:
    found = Comparison("acquisition", fewest=min(baseline.patients, period.patients))
    _compare(found, baseline.acquisition, period.acquisition)
    if not (baseline.scanners and period.scanners):
        if baseline.patients and period.patients:
            found.notes.append(
                "The scanner is known only of DICOM files, and not of those that an earlier "
                "release ingested until they are ingested again."
            )
    elif new := [g for k, g in period.scanners.items() if k not in {*baseline.scanners, _UNKNOWN}]:
        text = _of_new_scanners(new, is_named=baseline.scanners.keys() != {_UNKNOWN})
        found.certain.append(Shift(subject=SCANNER, text=text))
    return found


def _of_new_scanners(new: list[Group], *, is_named: bool) -> str:
    new = sorted(new, key=lambda group: (-group.patients, group.name))
    parts = [f"{group.name} ({group.patients:,} patients)" for group in new if group.name]
    if rare := len(new) - len(parts):
        few = f"with fewer than {SMALLEST_GROUP} patients"
        parts.append(f"one {few}" if rare == 1 else f"several {few} each")
    scanners = "a scanner" if len(new) == 1 else "scanners"
    lack = "did not have" if is_named else "does not name"
    return f"Studies came from {scanners} that the baseline {lack}: {listed(parts)}."


def _compare(
    found: Comparison, baseline: Mapping[str, _Groups], period: Mapping[str, _Groups]
) -> None:
    lacking: dict[str, list[str]] = {"each run": [], "the baseline": [], "this period": []}
    for attribute in dict.fromkeys([*baseline, *period]):
        before, after = baseline.get(attribute, {}), period.get(attribute, {})
        had, has = _known(before) >= SMALLEST_GROUP, _known(after) >= SMALLEST_GROUP
        # A header that begins or ceases to name the equipment shows a change by itself.
        is_read = attribute in EQUIPMENT and min(_all(before), _all(after)) >= SMALLEST_GROUP
        if (had and has) or (is_read and (had or has)):
            found.tested[spaced(attribute)] = list(_contrasts(attribute, before, after))
        else:
            side = "this period" if had else "the baseline" if has else "each run"
            lacking[side].append(spaced(attribute))
    for side, attributes in lacking.items():
        found.lacks(
            attributes, f"fewer than {SMALLEST_GROUP} patients have that recorded in {side}"
        )


def _contrasts(attribute: str, before: _Groups, after: _Groups) -> Iterator[Contrast]:
    keys = list(dict.fromkeys([*before, *after]))
    if attribute == "age" and {*keys} <= {*_DECADES, _UNKNOWN}:
        ages = (
            {_DECADES[k]: g.patients for k, g in e.items() if k != _UNKNOWN}
            for e in (before, after)
        )
        for cut, is_higher, found in along_a_scale(next(ages), next(ages)):
            yield found._replace(text=moved(_of_ages(cut, is_higher), found.before, found.after))
        keys = [_UNKNOWN]
    for key in keys:
        was, now = (side.get(key, Group(name="", patients=0)) for side in (before, after))
        if was.patients + now.patients >= SMALLEST_GROUP:
            name = UNKNOWN if key == _UNKNOWN else was.name or now.name
            shares = Share(was.patients, _all(before)), Share(now.patients, _all(after))
            yield contrast(f"The share of {_patients(attribute, name)}", *shares)


def _of_ages(cut: int, is_higher: bool) -> str:
    age = cut + -cut % 10
    return f"The share of patients {f'aged {age} or over' if is_higher else f'under {age}'}"


def _patients(attribute: str, name: str) -> str:
    if name == UNKNOWN:
        return f"patients with no {spaced(attribute)} recorded"
    if not name:
        return f"patients in one small group by {spaced(attribute)}"
    if attribute in (*EQUIPMENT, "modality", "view"):
        return f"patients with the {attribute} {name}"
    return group_name(attribute, name)


def _all(groups: _Groups) -> int:
    return sum(group.patients for group in groups.values())


def _known(groups: _Groups) -> int:
    return sum(group.patients for key, group in groups.items() if key != _UNKNOWN)
