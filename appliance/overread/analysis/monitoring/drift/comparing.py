"""Compares a period's summary with its baseline's, for every kind of drift."""

from overread.analysis.monitoring.drift import groups
from overread.analysis.monitoring.drift.answers import positive_answers
from overread.analysis.monitoring.drift.contrasts import Comparison, along_a_scale
from overread.analysis.monitoring.drift.identity import model_identity
from overread.analysis.monitoring.drift.image_features import FEATURES
from overread.analysis.monitoring.drift.records import Drift, DriftCheck, Shift
from overread.analysis.monitoring.drift.summary import DriftSummary
from overread.analysis.overview.words import listed
from overread.stats.subgroups import SMALLEST_GROUP


def compare_drift(baseline: DriftSummary, period: DriftSummary) -> Drift:
    of_studies = (
        groups.case_mix(baseline, period).decided(),
        groups.acquisition(baseline, period).decided(),
        _in_one_sentence(_image_features(baseline, period).decided()),
    )
    checks = [_by_design(each, baseline, period) for each in of_studies]
    checks.append(positive_answers(baseline, period).decided())
    if erased := [each.run for each in (baseline, period) if not each.patients]:
        note = f"The studies of {' and '.join(erased)} were erased before they were summarised."
        checks = [each.replace(notes=(note,)) for each in checks]
    return Drift(checks=(*checks, model_identity(baseline.model, period.model).decided()))


def _image_features(baseline: DriftSummary, period: DriftSummary) -> Comparison:
    found = Comparison("images")
    for name, feature in FEATURES.items():
        before, after = baseline.images.get(name, {}), period.images.get(name, {})
        if (fewest := min(sum(before.values()), sum(after.values()))) >= SMALLEST_GROUP:
            found.fewest = fewest
            found.tested[name] = [
                each._replace(text=feature.higher if is_higher else feature.lower)
                for _, is_higher, each in along_a_scale(before, after, feature.tolerance)
            ]
    if not found.tested:
        found.lacks(["the images"], f"one side has fewer than {SMALLEST_GROUP} patients")
    return found


def _in_one_sentence(check: DriftCheck) -> DriftCheck:
    """Join the features' shifts, since one cause moves several. The surest come first."""
    if not check.shifts:
        return check
    ways = listed((each.text for each in check.shifts), most=len(FEATURES))
    subject = ", ".join(each.subject for each in check.shifts)
    text = f"Against the baseline's, many of the images are {ways}."
    return check.replace(shifts=(Shift(subject=subject, text=text),))


def _by_design(check: DriftCheck, baseline: DriftSummary, period: DriftSummary) -> DriftCheck:
    if not check.shifts or baseline.is_enriched == period.is_enriched:
        return check
    whose = "The baseline's" if baseline.is_enriched else "This period's"
    note = f"{whose} studies were chosen by their labels, so some difference is by design."
    return check.replace(notes=(*check.notes, note))
