"""Who and what a cohort holds, in counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from overread.analysis.shortcuts import shortcuts
from overread.core.cohort import YES_NO, Case, Cohort
from overread.core.selection import labels_are_disjoint
from overread.stats.confounding import predictions


def summarise_cohort(cohort: Cohort, findings: Iterable[str]) -> dict[str, Any]:
    """Findings and `groups` count images; `group_patients` counts patients.

    `questions` and `shortcuts` are about question sets, not the questions made from labels.
    `predictors` and `sample` describe the cohort that a sample was drawn from. `slices` counts the
    images that are one slice or frame of their study.
    """
    labels = Counter((item.finding, item.gold) for item in cohort.items)
    own = [item for item in cohort.items if not item.finding]
    pairs = Counter(item.pair for item in own if item.pair)
    members: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            members[attribute][group].append(case)
    groups = {attribute: sorted(found.items()) for attribute, found in sorted(members.items())}
    source = cohort.drawn_from
    return {
        "images": len(cohort.cases),
        "patients": cohort.patients,
        "findings": {
            finding: {
                "positive": labels[finding, "yes"],
                "negative": labels[finding, "no"],
                "unlabelled": len(cohort.cases) - labels[finding, "yes"] - labels[finding, "no"],
            }
            for finding in findings
        },
        "questions": {
            "yes_no": sum(item.options == YES_NO for item in own),
            "multiple_choice": sum(bool(item.texts) for item in own),
            "open": sum(not item.options for item in own),
            "paraphrased": sum(bool(item.paraphrases) for item in own),
            "pairs": sum(count == 2 for count in pairs.values()),
        },
        "shortcuts": shortcuts(own),
        "predictors": list(map(asdict, predictions(cohort))),
        "sample": source and {"of": len(source.cases), "disjoint": labels_are_disjoint(source)},
        "slices": sum(case.is_slice for case in cohort.cases),
        "reports": sum(bool(case.report) for case in cohort.cases),
        "groups": {a: {group: len(cases) for group, cases in found} for a, found in groups.items()},
        "group_patients": {
            attribute: {group: len({case.patient for case in cases}) for group, cases in found}
            for attribute, found in groups.items()
        },
    }
