"""Counts a cohort's images, patients, labels, questions and groups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import TypeVar

from overread.analysis.cohorts.disagreement import count_readers
from overread.analysis.cohorts.shortcuts import shortcuts
from overread.core.cohort import YES_NO, Case, Cohort
from overread.core.cohort_counts import (
    CohortCounts,
    LabelCounts,
    Prediction,
    QuestionCounts,
    SampleSource,
)
from overread.core.hashing import digest
from overread.core.label_origin import BY_REVIEWER, LabelSource
from overread.core.selection import labels_are_disjoint
from overread.stats.confounding import predictions

Counts = TypeVar("Counts", bound=CohortCounts)


def summarise_cohort(
    cohort: Cohort, findings: Iterable[str], predictors: list[Prediction] | None = None
) -> CohortCounts:
    """Count a cohort. Unless `predictors` are given, they are worked out from its groups."""
    labels = Counter((item.finding, item.gold) for item in cohort.items)
    own = [item for item in cohort.items if not item.finding]
    pairs = Counter(item.pair for item in own if item.pair)
    members: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            members[attribute][group].append(case)
    groups = {attribute: sorted(found.items()) for attribute, found in sorted(members.items())}
    source = cohort.drawn_from
    origins: dict[str, Counter[str]] = defaultdict(Counter)
    for item in cohort.items:
        if item.origin.source is not LabelSource.SHEET:
            origins[item.finding][item.origin.source.value] += 1
    corrected = [(i.image, i.finding, i.gold) for i in cohort.items if i.origin == BY_REVIEWER]
    return CohortCounts(
        images=len(cohort.cases),
        patients=cohort.patients,
        findings={
            finding: LabelCounts(
                positive=labels[finding, "yes"],
                negative=labels[finding, "no"],
                unlabelled=len(cohort.cases) - labels[finding, "yes"] - labels[finding, "no"],
            )
            for finding in findings
        },
        questions=QuestionCounts(
            yes_no=sum(item.options == YES_NO for item in own),
            multiple_choice=sum(bool(item.texts) for item in own),
            open=sum(not item.options for item in own),
            paraphrased=sum(bool(item.paraphrases) for item in own),
            pairs=sum(count == 2 for count in pairs.values()),
        ),
        shortcuts=shortcuts(own),
        predictors=predictions(cohort) if predictors is None else predictors,
        sample=SampleSource(of=len(source.cases), disjoint=labels_are_disjoint(source))
        if source
        else None,
        slices=sum(case.is_slice for case in cohort.cases),
        case_notes=count_notes(cohort.cases),
        reports=sum(bool(case.report) for case in cohort.cases),
        groups={a: {group: len(cases) for group, cases in found} for a, found in groups.items()},
        group_patients={
            attribute: {group: len({case.patient for case in cases}) for group, cases in found}
            for attribute, found in groups.items()
        },
        label_sources={finding: dict(origins[finding]) for finding in sorted(origins)},
        label_readers=sorted({i.origin.reader for i in cohort.items if i.origin.is_machine_read}),
        corrected_labels=digest(corrected) if corrected else "",
    )


def with_readers(counts: Counts, whole: Cohort, findings: Collection[str]) -> Counts:
    """Add the readers' disagreement on these findings.

    It is counted in the whole cohort, since a run leaves out a case that a tie left unlabelled.
    """
    found = (each for case in whole.cases for each in case.consensus if each.finding in findings)
    readers = count_readers(found)
    return counts.replace(readers=readers) if readers else counts


def count_notes(cases: Iterable[Case]) -> dict[str, int]:
    return dict(sorted(Counter(note.value for case in cases for note in case.notes).items()))
