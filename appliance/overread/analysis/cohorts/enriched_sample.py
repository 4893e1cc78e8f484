"""Draws an enriched list of studies from their reports, as `core.enrichment` describes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from overread.core.enrichment import Enrichment, FindingDraw, LabelDraw
from overread.core.hashing import digest
from overread.stats.power import effective_patients
from overread.stats.prevalence import prevalence_of

Label: TypeAlias = tuple[str, str]
"""A finding, and yes or no."""


@dataclass(frozen=True, slots=True, repr=False)
class ReportedStudy:
    """A study that could be listed. `key` is the pseudonym of its accession `number`."""

    key: str
    number: str
    patient: str
    labels: Mapping[str, str]


def draw(
    studies: Iterable[ReportedStudy], findings: Sequence[str], sizes: Mapping[Label, int], seed: int
) -> tuple[Enrichment, dict[int, ReportedStudy]]:
    """Return the design, and the listed studies by their place in the random order.

    `sizes` are effective numbers of patients. With the same seed, larger ones only add studies.
    """
    order = sorted(studies, key=lambda study: digest([seed, study.number]))
    reaches = {label: _reach(order, label, size) for label, size in sizes.items()}
    base = min(reaches.values())

    def label_draw(finding: str, label: str) -> LabelDraw:
        reach = reaches.get((finding, label), base)
        patients = [each.patient for each in order if each.labels.get(finding) == label]
        return LabelDraw(
            reports=len(patients),
            patients=len(set(patients)),
            effective=effective_patients(patients) if patients else 0,
            reach=reach,
            drawn=sum(each.labels.get(finding) == label for each in order[:reach]),
        )

    listed = {
        place: study
        for place, study in enumerate(order)
        if place < base or any(place < reaches.get(label, 0) for label in study.labels.items())
    }
    draws = {f: FindingDraw(yes=label_draw(f, "yes"), no=label_draw(f, "no")) for f in findings}
    design = Enrichment(
        seed=seed,
        reports=len(order),
        listed=len(listed),
        base=len(order) if len(listed) == len(order) else base,
        findings={f: each.replace(prevalence=prevalence_of(each)) for f, each in draws.items()},
    )
    return (_as_a_census(design) if len(listed) == len(order) else design), listed


def _reach(order: Sequence[ReportedStudy], label: Label, size: int) -> int:
    """Return how far a label must go to be worth `size` patients, or else to the end.

    A patient's further studies are kept, since the model will meet those too.
    """
    taken, cases, squares = Counter[str](), 0, 0
    for place, study in enumerate(order):
        if study.labels.get(label[0]) == label[1]:
            cases, squares = cases + 1, squares + 2 * taken[study.patient] + 1
            taken[study.patient] += 1
            if cases**2 >= size * squares:
                return place + 1
    return len(order)


def _as_a_census(design: Enrichment) -> Enrichment:
    """Let every study count for every finding, since all of them are listed."""

    def whole(label: LabelDraw) -> LabelDraw:
        return label.replace(reach=design.reports, drawn=label.reports)

    findings = design.findings.items()
    return design.replace(
        findings={f: each.replace(yes=whole(each.yes), no=whole(each.no)) for f, each in findings}
    )
