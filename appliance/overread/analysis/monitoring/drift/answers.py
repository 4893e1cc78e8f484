"""Compares how often the model says that each finding is present."""

import math
from collections import defaultdict
from statistics import NormalDist

from overread.analysis.monitoring.drift.contrasts import (
    Comparison,
    Contrast,
    Share,
    contrast,
    moved,
)
from overread.analysis.monitoring.drift.summary import (
    Answers,
    DriftSummary,
    FindingAnswers,
    Group,
    key_of,
)
from overread.analysis.overview.words import listed
from overread.stats.intervals import wilson
from overread.stats.subgroups import SMALLEST_GROUP

ANY_FINDING = "any finding"

_ENRICHED = "the studies were chosen by their labels, and too little is known to correct for that"


def positive_answers(baseline: DriftSummary, period: DriftSummary) -> Comparison:
    found = Comparison("answers")
    _of_findings(found, baseline, period)
    _of_drafts(found, baseline, period)
    if not (found.tested or found.notes):
        found.notes.append("Neither run has an answer about a finding, nor a draft that was read.")
    return found


def comparable(
    baseline: DriftSummary, period: DriftSummary, finding: str
) -> tuple[FindingAnswers, FindingAnswers] | None:
    """Return both sides' answers to the question, or else in drafts, if both have enough."""
    for sides in (
        (baseline.answers, period.answers),
        (baseline.answers_in_drafts, period.answers_in_drafts),
    ):
        before, after = (side.get(finding, FindingAnswers()) for side in sides)
        if min(before.total.patients, after.total.patients) >= SMALLEST_GROUP:
            return before, after
    return None


def _of_findings(found: Comparison, baseline: DriftSummary, period: DriftSummary) -> None:
    lacking, corrected = defaultdict(list), []
    known = (name for s in (baseline, period) for name in (*s.answers, *s.answers_in_drafts))
    for finding in dict.fromkeys(known):
        name = finding or "questions of yes or no"
        opening = f"The share of positive answers for {name}"
        if not (both := comparable(baseline, period, finding)):
            lacking[_why_incomparable(baseline, period, finding)].append(name)
            continue
        before, after = both
        if not (baseline.is_enriched or period.is_enriched or _is_unlike_the_site(before)):
            found.tested[name] = [_as_given(opening, before, after)]
        elif fair := _corrected(opening, before, after, is_routine=not period.is_enriched):
            found.tested[name] = [fair]
            corrected.append(name)
        else:
            lacking[_ENRICHED].append(name)
        found.fewest = min(found.fewest, before.total.patients, after.total.patients)
    if corrected:
        found.notes.append(
            "The studies' prevalence differs by design, so the baseline's rate was weighted to the "
            f"period's prevalence or the site's, for {listed(corrected)}."
        )
    for why, names in lacking.items():
        found.lacks(names, why)


def _why_incomparable(baseline: DriftSummary, period: DriftSummary, finding: str) -> str:
    for side, own in (("this period", period), ("the baseline", baseline)):
        if not comparable(own, own, finding):
            return f"fewer than {SMALLEST_GROUP} patients have an answer in {side}"
    return "one run's answers were read from drafts, and the other's were not"


def _as_given(opening: str, before: FindingAnswers, after: FindingAnswers) -> Contrast:
    """Compare the plain rates, and say whether the labels have moved with them."""
    found = contrast(opening, _share(before.total), _share(after.total))
    if min(before.labelled, after.labelled) < SMALLEST_GROUP:
        cause = "The model may have changed, or the prevalence, as from an enriched baseline."
    else:
        was, now = (Share(each.present.patients, each.labelled) for each in (before, after))
        cause = moved("The share labelled present", was, now)
    return found._replace(text=f"{found.text} {cause}")


def _is_unlike_the_site(own: FindingAnswers) -> bool:
    """Say whether the labels are not at the site's prevalence, as when a person has enriched."""
    if own.prevalence is None or not own.labelled:
        return False
    low, high = wilson(own.present.patients / own.labelled, own.labelled)
    return not low <= own.prevalence <= high


def _corrected(
    opening: str, before: FindingAnswers, after: FindingAnswers, *, is_routine: bool
) -> Contrast | None:
    """Compare the period's rate with the baseline's rates by label, directly standardised.

    A prevalence that was measured in the reports comes first, since a change in it then shows. The
    period's own labels come next, and last the plan's prevalence.
    """
    has_labels = after.labelled >= SMALLEST_GROUP
    if is_routine and before.prevalence is not None and (before.prevalence_error or not has_labels):
        weight, error, parts = before.prevalence, before.prevalence_error, [(1.0, after.total)]
        now, whose = _share(after.total), "the site's"
    elif has_labels:
        weight, error, whose = after.present.patients / after.labelled, 0, "this period's"
        parts = [(weight, after.present), (1 - weight, after.absent)]
        now = Share(after.present.positive + after.absent.positive, after.labelled)
    else:
        return None
    by_label = [(weight, before.present), (1 - weight, before.absent)]
    if not (by_label := [each for each in by_label if each[0]]) or not all(
        own.patients for _, own in by_label
    ):
        return None
    rates = [_share(own).value for _, own in by_label]
    expected = min(sum(w * rate for (w, _), rate in zip(by_label, rates, strict=True)), 1)
    of_baseline, of_period = (sum(w**2 * _variance(e) for w, e in s) for s in (by_label, parts))
    # A period with few positives by chance would otherwise seem the more precise for it.
    variance = of_baseline + max(of_period, expected * (1 - expected) / now.n)
    variance += (error * (rates[0] - rates[-1])) ** 2
    p = 2 * NormalDist().cdf(-abs(now.value - expected) / math.sqrt(variance))
    was = Share(expected * now.n, now.n)
    text = f"{opening} is {now}, where the baseline would give {was} at {whose} prevalence."
    return contrast(opening, was, now, p)._replace(text=text)


def _variance(own: Answers) -> float:
    """Return a rate's variance with Agresti and Coull's two answers of each kind added."""
    rate = (own.positive + 2) / (own.patients + 4)
    return rate * (1 - rate) / max(own.patients, 1)


def _share(own: Answers) -> Share:
    return Share(own.positive, own.patients)


def _of_drafts(found: Comparison, baseline: DriftSummary, period: DriftSummary) -> None:
    """Compare the findings that the drafts state, but for those that were compared as answers."""
    subject = ["the findings in drafts"]
    if not (baseline.drafts or period.drafts):
        return
    if (fewest := min(baseline.drafts, period.drafts)) < SMALLEST_GROUP:
        side = "this period" if fewest == period.drafts else "the baseline"
        found.lacks(subject, f"fewer than {SMALLEST_GROUP} patients' drafts were read in {side}")
        return
    if baseline.is_enriched or any(map(_is_unlike_the_site, baseline.answers_in_drafts.values())):
        found.lacks(["the unlabelled findings in drafts"], _ENRICHED)
        return
    found.fewest = min(found.fewest, fewest)
    done = set() if period.answers else {key_of(name) for name in found.tested}
    for key in dict.fromkeys([key_of(ANY_FINDING), *baseline.drafted, *period.drafted]):
        was, now = (s.drafted.get(key, Group(name="", patients=0)) for s in (baseline, period))
        name = ANY_FINDING if key == key_of(ANY_FINDING) else was.name or now.name
        if name and key not in done:
            shares = Share(was.patients, baseline.drafts), Share(now.patients, period.drafts)
            opening = f"The share of drafts that state {name}"
            found.tested[f"{name} in drafts"] = [contrast(opening, *shares)]
