"""Who and what a cohort holds, in counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from overread.core.cohort import Case, Cohort


def census(cohort: Cohort, findings: Iterable[str]) -> dict[str, Any]:
    """Findings and `groups` count images; `group_patients` counts patients."""
    labels = Counter((item.finding, item.gold) for item in cohort.items)
    members: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            members[attribute][group].append(case)
    groups = {attribute: sorted(found.items()) for attribute, found in sorted(members.items())}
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
        "groups": {a: {group: len(cases) for group, cases in found} for a, found in groups.items()},
        "group_patients": {
            attribute: {group: len({case.patient for case in cases}) for group, cases in found}
            for attribute, found in groups.items()
        },
    }
