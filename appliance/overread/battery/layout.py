"""What a model can tell about a case without reading it: which parts it has, and how many images.

The sick more often have a prior or a lateral, so each of these can be a confounder.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from overread.battery.presentation import present
from overread.core.cohort import Case, Cohort
from overread.core.profile import Profile

PART_NAMES: Mapping[str, str] = {
    "frontal": "a frontal",
    "lateral": "a lateral",
    "other": "another view",
    "volume": "a volume",
    "prior": "a prior",
    "indication": "an indication",
}
HAVING = {part: f"having {name}" for part, name in PART_NAMES.items()}
IMAGE_COUNT = "the number of images"

_STEP = 8
"""Larger numbers of images are grouped in steps of this, so that a group has enough patients."""


def with_layout(cohort: Cohort, profile: Profile | None) -> Cohort:
    """Return the cohort with its layout among each case's groups, to test and to match on."""
    if not (profile and profile.show):
        return cohort
    cases = {
        case.id: replace(case, groups={**case.groups, **_layout(case, profile)})
        for case in cohort.cases
    }
    return replace(
        cohort,
        cases=tuple(cases.values()),
        items=tuple(replace(item, case=cases[item.case.id]) for item in cohort.items),
        drawn_from=cohort.drawn_from and with_layout(cohort.drawn_from, profile),
    )


def _layout(case: Case, profile: Profile) -> dict[str, str]:
    shown = present(case, profile)
    parts = {section.part for section in shown.sections} - set(shown.lacking)
    count = len(shown.images)
    return {
        **{HAVING[part]: "yes" if part in parts else "no" for part in profile.show},
        IMAGE_COUNT: str(count if count <= _STEP else math.ceil(count / _STEP) * _STEP),
    }
